import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from semma import assess
from semma.checks import CheckResult
from semma.study.decisions import Action, Checks, Limits

STRICT = Checks(min_rows=1000, min_skill=0.1, no_leaks=True, max_drift=0.2)
VALID = {"row_count": 1000, "skill": {"skill": 0.1, "verdict": "better"}}
VIOLATIONS = {
    "min_rows": {"row_count": 30},
    "min_skill": {"skill": {"skill": 0.01, "verdict": "within noise"}},
    "no_leaks": {"leaks": [CheckResult("leak_column", False, '"paid" leaks.', values={"columns": ["paid"]})]},
    "max_drift": {
        "drift": pd.DataFrame(
            {"name": ["bill"], "importance": 0.5, "leading": True, "psi": [0.5], "beyond chance": [0.4]}
        )
    },
}


def test_a_sound_run_passes_all():
    noisy = pd.DataFrame(
        {"name": ["bill"], "importance": 0.5, "leading": True, "psi": [0.5], "beyond chance": [0.0]}
    )
    assert [check.passed for check in assess.run_checks(STRICT, **VALID, drift=noisy)] == [True] * 4


@pytest.mark.parametrize("code", VIOLATIONS)
@pytest.mark.parametrize("checks", [STRICT, Checks()])
def test_a_fault_fails_its_own_check_and_a_leak_or_no_skill_blocks_unasked(code, checks):
    blocking = checks is STRICT or code in ("no_leaks", "min_skill")
    failed = [check for check in assess.run_checks(checks, **VALID | VIOLATIONS[code]) if not check.passed]
    assert [(check.code, check.blocks) for check in failed] == [(code, blocking)]


def test_only_a_named_suspect_is_trusted_and_only_a_negative_floor_allows_no_skill():
    def blocked(violation, **settings):
        results = assess.run_checks(Checks(**settings), **VALID | VIOLATIONS[violation])
        return any(check.blocks for check in results)

    assert [blocked("no_leaks", trust=[name]) for name in ("PAID", "bill")] == [False, True]
    assert [blocked("min_skill", min_skill=floor) for floor in (-1, 0, 0.005)] == [False, True, True]


@pytest.mark.parametrize(
    ("is_informative", "rise", "failed"),
    [(1, 0, []), (1, 1.7, ["level"]), (1, -1.7, ["level"]), (0, 1.7, ["min_skill"]), (0, 0, ["min_skill"])],
)
def test_a_moved_level_is_told_from_no_skill(is_informative, rise, failed):
    random = np.random.default_rng(0)
    cause, noise = random.normal(size=(2, 20_000))
    y = random.random(20_000) < 1 / (1 + np.exp(4 - 1.2 * cause - rise))
    risk = 1 / (1 + np.exp(4 - 1.2 * (cause if is_informative else noise)))
    # Even a baseline that knows the new rate, and so may beat the model, does not make it one without skill.
    evaluation = assess.EvaluationSet.from_arrays(y, risk, "log_loss")
    skill = assess.compute_skill(evaluation.copy_with_model("naive", y.mean()), "naive")
    level = assess.detect_level_shift(evaluation)
    checks = assess.run_checks(Checks(), row_count=len(y), skill=skill, level=level)
    assert [check.code for check in checks if not check.passed] == failed
    assert [check.blocks for check in checks if not check.passed] == [not is_informative] * len(failed)


def test_a_skill_that_could_not_be_measured_fails():
    results = assess.run_checks(
        STRICT, row_count=1000, skill={"skill": float("nan"), "verdict": "within noise"}
    )
    assert not results[1].passed


def test_the_drift_check_names_the_column():
    assert 'in "bill".' in assess.check_drift(STRICT, **VIOLATIONS["max_drift"]).message


def test_shares_may_be_typed_as_percentages():
    assert Limits(alert_rate="2.5 %").alert_rate == 0.025
    assert Action(name="call", cost="4", recovery="0.15").recovery == 0.15


@pytest.mark.parametrize(
    "violation", [{"name": "None"}, {"recovery": 15}, {"recovery": "x%"}, {"cost": "inf"}]
)
def test_an_unusable_action_is_refused(violation):
    with pytest.raises(ValidationError):
        Action(**{"name": "call", "cost": 1, "recovery": 0.1} | violation)
