from semma.data.training import training_cases
from semma.demo import write_demo
from semma.study.loading import load_study


def test_the_demo_has_a_full_look_back_on_every_date(tmp_path):
    cases = training_cases(load_study(write_demo(tmp_path)))
    assert 6000 < len(cases) < 6600
    assert set(cases.frame["months_of_history"]) == {6}
    assert not {"name", "email", "age_band"} & set(cases.inputs)


def test_a_large_demo_has_one_date_and_twenty_events_a_customer(tmp_path):
    cases = training_cases(load_study(write_demo(tmp_path, customers=20_001)))
    rows = dict(cases.summary.funnel[["step", "rows"]].to_numpy())
    assert cases.as_of.nunique() == 1
    assert 20 <= rows["Rows read from the events"] / 20_001 < 21.5
