"""Reads the sources that a stored spec needs, and adapts the spec to the columns that they now have."""

from typing import Any

from semma.data.features.catalog import build_auxiliary_features, build_features
from semma.data.references import list_used_names
from semma.data.sources.periods import get_repeat_rules
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql.expressions import list_names
from semma.errors import InputError
from semma.io.names import name_key
from semma.study.schema import Study

_ANY_KIND = ("number", "text", "date")


def read_required_sources(spec: DatasetSpec, study: Study, target: bool = False) -> Sources:
    """Return the spec's sources: only the columns that are needed, as the types that they had in training."""
    for name in spec.types.keys() - study.sources.keys():
        raise InputError(f"The model needs a source for `{name}`, and the study has none.")
    named = [name for _, name in list_used_names(spec, study)]
    sources = {name: study.sources[name] for name in spec.types}
    options: dict[str, dict[str, Any]] = {name: {"types": types} for name, types in spec.types.items()}
    if "table" in sources:
        named += [lookup.joins for lookup in spec.lookups.values()]
        columns = [
            *spec.inputs,
            *named,
            *spec.target.list_table_columns(spec) * (target or spec.task == "amount"),
        ]
        if spec.observed == "table":  # A table of today's customers need not be dated.
            columns.append(spec.date_name or "")
            sources["table"] = sources["table"].model_copy(update={"as_of": None})
            options["table"]["optional_time"] = spec.date_name
        options["table"]["columns"] = columns
    if "history" in sources:
        options["history"]["columns"] = [*spec.types["history"], *named]
    if "events" in sources:
        options["events"]["columns"] = []
    for name, ledger in spec.ledgers.items():
        options[name]["columns"] = [
            *ledger.roles,
            *ledger.known,
            *ledger.numbers,
            *ledger.texts,
            *ledger.own,
            *named,
        ]
        options[name]["columns"] += list_names(ledger.amount or "0", spec.types[name])
    if target and not spec.target_column:
        return Sources({name: sources[name] for name in spec.timed}, options)
    return Sources(sources, options)


def adapt_spec_to_sources(
    spec: DatasetSpec, study: Study, sources: Sources, strict: bool = True
) -> DatasetSpec:
    """Return `spec` for the columns that `sources` has. Raise InputError if a required one is missing."""
    definitions, named = build_features(spec), {name_key(name) for _, name in list_used_names(spec, study)}
    required = [definitions[name].origin for name in spec.inputs if name in definitions]
    required += [feature.origin for feature in build_auxiliary_features(spec, spec.baseline_column).values()]
    required += [(name, column) for name, ledger in spec.ledgers.items() for column in ledger.roles]
    for name, lookup in spec.lookups.items():
        required += [
            (name, lookup.key),
            *([definitions[lookup.joins].origin] if lookup.joins in definitions else []),
        ]
    for source, table in sources.tables.items():
        columns = spec.types[source] if strict or source in spec.ledgers else []
        if missing := [name for name in columns if (source, name) in required and name not in table.types]:
            listed = ", ".join(f'"{name}"' for name in missing[:10]) + " and more" * (len(missing) > 10)
            raise InputError(
                f"{table.title} has no column {listed}, which the model needs. Add it to the extract."
            )
    current = spec.copy_with(types=sources.types)

    def list_present(source: str, known: list[str], *kinds: str) -> list[str]:
        values = sources.tables[source].values if source in sources.tables else []
        new = [name for name in values if name not in spec.types[source] and name_key(name) in named]
        return [name for name in known if name in values] + [
            name for name in new if current.kind(source, name) in kinds
        ]

    if history := spec.history:
        amounts, statuses = (
            list_present("history", history.amounts, "number"),
            list_present("history", history.statuses, "text"),
        )
        ignored = [*spec.ignored, *set(amounts) - set(history.amounts)]
        repeats = history.repeats or get_repeat_rules(study, amounts)
        current = current.copy_with(
            history=history.copy_with(amounts=amounts, statuses=statuses, repeats=repeats), ignored=ignored
        )
    ledgers = {
        name: ledger.copy_with(
            numbers=list_present(name, ledger.numbers, "number"),
            texts={
                column: ledger.texts.get(column, [])
                for column in list_present(name, list(ledger.texts), "text")
            },
            own=list_present(name, ledger.own, *_ANY_KIND * (name == spec.invoices)),
        )
        for name, ledger in spec.ledgers.items()
    }
    lookups = {
        name: lookup.copy_with(columns=list_present(name, lookup.columns))
        for name, lookup in spec.lookups.items()
        if strict
    }
    absent = {
        (source, column)
        for source, types in sources.types.items()
        for column in spec.types[source].keys() - types
    }
    features = {key: feature for key, feature in spec.features.items() if feature.origin not in absent}
    attributes = list_present("table", spec.attributes, *_ANY_KIND)
    return current.copy_with(attributes=attributes, ledgers=ledgers, lookups=lookups, features=features)
