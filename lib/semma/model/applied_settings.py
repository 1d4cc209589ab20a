"""Compares the fitted models with the study, since an edited notebook can ignore a setting."""

from semma.ensemble.kinds import BEST_SINGLE, check_champion
from semma.errors import InputError
from semma.model.pipeline import Model
from semma.study.schema import Study


def check_applied_settings(study: Study, model: Model, scoring_model: Model) -> None:
    """Raise `InputError` if `model` or `scoring_model` contradicts a key that the study file sets."""
    ensemble = model.ensemble
    if "champion" in study.model_fields_set:
        champion = check_champion(study.champion, ensemble.members_, ensemble.combiners_)
        expected = ensemble.best_single_ if champion == BEST_SINGLE else champion
        _require_equal("champion", expected, ensemble.champion_)
    for key in sorted(study.rules.model_fields_set & {"method", "max_rules"}):
        actual = getattr(model.rules.classifier, key) if model.rules else "no rules"
        _require_equal(f"rules.{key}", getattr(study.rules, key), actual)
    if study.refit is not None:
        _require_equal("refit", str(study.refit).lower(), str(scoring_model is not model).lower())


def _require_equal(key: str, expected: object, actual: object) -> None:
    if expected != actual:
        raise InputError(
            f"The study sets `{key}` to {expected}, but the Model notebook used {actual}. "
            "Use the setting in the notebook, or remove it from the study."
        )
