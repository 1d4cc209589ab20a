"""Brings the summary of a run that an earlier release stored up to today's format."""

import csv
from pathlib import Path
from typing import Any


def upgrade_summary(summary: dict[str, Any], run_path: Path) -> dict[str, Any]:
    """Return `summary` with the keys that format 1 lacks. Its test figures are only in the run's tables."""
    key_figures = {
        row["figure"]: {name: float(row[name]) if row[name] else None for name in ("value", "low", "high")}
        for row in _read_rows(run_path / "tables" / "key_figures.csv")
        if "figure" in row
    }
    error_rows = _read_rows(run_path / "tables" / "error_comparison.csv")
    test_errors = {row["model"]: float(row["error"]) for row in error_rows if row.get("error")}
    # Every run that passed its blocking checks took over.
    defaults = {"label": None, "trial": False, "candidate": None}
    return defaults | {"key_figures": key_figures, "test_errors": test_errors} | summary


def _read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) if path.is_file() else []
