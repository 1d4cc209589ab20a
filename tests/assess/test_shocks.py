from campaigns import bias_verdicts


def test_good_and_bad_months_are_not_taken_for_bias():
    plain, allowing = zip(*(bias_verdicts(seed) for seed in range(40)), strict=True)
    assert plain.count("within noise") < 30
    assert allowing.count("within noise") >= 36


def test_a_real_bias_is_still_found():
    assert [bias_verdicts(seed, bias=1.6)[1] for seed in range(10)].count("too high") >= 8
