import pytest

from semma import InputError
from semma.ensemble.estimators.registry import ESTIMATORS
from semma.ensemble.kinds import check_champion, check_models


def test_settings_typed_as_text_override_the_kinds_own():
    members = check_models({"stumps": {"kind": "Random_Boosting", "leaves": "2", "random_splits": "false"}})
    expected = {
        "kind": "random boosting",
        **ESTIMATORS["random boosting"].defaults,
        "leaves": 2,
        "random_splits": False,
    }
    assert members == {"stumps": expected}


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (["bosting"], 'mean "boosting"'),
        ({"tree": {"leafs": 3}}, 'mean "leaves"'),
        ({"tree": {"leaves": 2.5}}, "whole number from 2"),
        ({"network": {"learning_rate": "fast"}}, "learning_rate of"),
        ({"boosting": {"random_splits": 2}}, "true or false"),
        ({"mixer": {"kind": "tree"}}, "is taken"),
        (["tree", "tree"], "is taken"),
        ({"tree": 5}, "mapping of settings"),
        ("tree", "list or a mapping"),
    ],
)
def test_a_wrong_pool_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        check_models(models)


def test_champions_are_found_however_they_are_spelt():
    found = [check_champion(name, ["p_logit"]) for name in ("nmf_kl", "greedy", "Best Single", "p_logit")]
    assert found == ["NMF-KL", "greedy selection", "best single", "p_logit"]
    with pytest.raises(InputError, match='mean "mixer"'):
        check_champion("mixr", [])


def test_checked_settings_pass_the_check_again():
    assert check_models(check_models(None)) == check_models(None)


def test_effort_scales_the_defaults_but_not_what_the_user_set():
    normal, high = (
        check_models({"boosting": {"trees": 50}}, each)["boosting"] for each in ("normal", "high")
    )
    assert (high["trees"], high["rows"]) == (50, 3 * normal["rows"])
    assert high["learning_rate"] == pytest.approx(normal["learning_rate"] / 3)
    assert check_models({"boosting": high}) == {"boosting": high}
    with pytest.raises(InputError, match="low, normal, high"):
        check_models(None, "max")
