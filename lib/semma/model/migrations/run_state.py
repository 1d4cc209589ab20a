"""Converts what runs of formats 1 and 2 stored beside their models: the dataset, the inputs and the leaks."""

from pathlib import Path

from semma.checks import CheckResult
from semma.model.migrations.spec_state import upgrade_spec
from semma.storage import State, load_state


def upgrade_dataset_state(state: State) -> State:
    """Return the `state` of a stored dataset in the current format."""
    if "format_version" in state:
        return state
    values, format_version = state["values"], 2 if "between" in state else 1
    if format_version == 1:  # It had no refit, so the training cases' folds serve for one.
        values = values | {
            "refit_fold": values["fold"],
            "refit_from": values["trains_from"],
            "out_of_time": "out of time" in values["split"],
        }
    return state | {"values": values, "recipe": upgrade_spec(state["recipe"], format_version)}


def load_inputs_state(private_directory: Path) -> State:
    """Return the state of a run's `Inputs`. In format 1 they were not stored, and were the dataset's own."""
    if not (private_directory / "inputs.json").is_file():
        dataset_state = load_state(private_directory / "cases" / "cases")
        if "format_version" not in dataset_state:
            return {"names": dataset_state["recipe"]["inputs"]}
    return load_state(private_directory / "inputs")


def upgrade_leak_state(state: State) -> State:
    """Return the `state` of a suspected leak as that of a `CheckResult`."""
    if "passed" in state:
        return state
    return CheckResult(
        state["code"], False, state["message"], values={"columns": state["columns"]}
    ).to_state()
