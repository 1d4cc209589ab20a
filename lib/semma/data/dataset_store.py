"""A dataset as a directory of Parquet, JSON and npz files."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from semma.data.cv_split import CVSplit
from semma.data.dataset import ARRAYS, FRAMES, SERIES, Dataset
from semma.data.spec import DatasetSpec
from semma.data.summary import DatasetSummary
from semma.storage import State, load_state, save_state

DATASET_FORMAT = 3

_NESTED = ("between", "reference_lists")
_SCALARS = ("prior_shift", "refit_shift")
_CV_VALUES = (*CVSplit.ARRAYS, "time_ordered")
# The attribute of `DatasetSummary` for each stored key.
_SUMMARY_TABLES = {"read": "columns", "funnel": "funnel", "timeline": "timeline", "set_aside": "excluded"}
_SUMMARY_VALUES = {"test_share": "test_list_count"} | {
    name: name for name in ("split", "out_of_time", "warnings", "notices", "digests", "settings")
}


def save_dataset(dataset: Dataset, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    tables = dataset.get_parts(*SERIES, *FRAMES)
    for key, name in _SUMMARY_TABLES.items():
        if len((table := getattr(dataset.summary, name)).columns):
            tables[key] = table
    for key, table in tables.items():
        pd.DataFrame(table).to_parquet(directory / f"{key}.parquet")
    values = dataset.get_parts(*ARRAYS, *_SCALARS)
    values |= {key: getattr(dataset.summary, name) for key, name in _SUMMARY_VALUES.items()}
    values |= {name: getattr(dataset.cv, name) for name in _CV_VALUES if dataset.cv}
    state = {
        "format_version": DATASET_FORMAT,
        "values": values,
        "tables": list(tables),
        "recipe": dataset.recipe.to_state(),
        "events": None if dataset.events is None else dataset.events.to_state(),
    }
    save_state(state | dict.fromkeys(dataset.get_parts(*_NESTED), True), directory / "cases")
    for name, nested in dataset.get_parts(*_NESTED).items():
        save_dataset(nested, directory / name)


def load_dataset(directory: Path, upgrade: Callable[[State], State] = dict) -> Dataset:
    """Read what `save_dataset` wrote. `upgrade` converts a state that an earlier release stored."""
    state = upgrade(load_state(directory / "cases"))
    values = state["values"]
    for key in state["tables"]:
        table = pd.read_parquet(directory / f"{key}.parquet")
        values[key] = table.iloc[:, 0] if key in SERIES else table
    parts = {name: values[name] for name in (*ARRAYS, *SERIES, *FRAMES, *_SCALARS) if name in values}
    if not len(parts["frame"].columns):  # Parquet does not store the length of a frame with no columns.
        parts["frame"] = pd.DataFrame(index=parts["ids"].index)
    if "fold" in values:
        parts["cv"] = CVSplit(**{name: values[name] for name in _CV_VALUES})
    if state["events"] is not None:
        from semma.sequences.event_log import EventLog  # It imports numba, which tables do without.

        parts["events"] = EventLog.from_state(state["events"])
    parts |= {name: load_dataset(directory / name, upgrade) for name in _NESTED if state.get(name)}
    summary = {
        name: values[key] for key, name in (_SUMMARY_TABLES | _SUMMARY_VALUES).items() if key in values
    }
    return Dataset(DatasetSpec.from_state(state["recipe"]), **parts, summary=DatasetSummary(**summary))
