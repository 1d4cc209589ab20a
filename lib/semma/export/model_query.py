"""A model and its dataset's spec as one SQL query, from the raw tables to the predictions."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

import numpy as np

from semma.data import query
from semma.data.features.catalog import build_auxiliary_features
from semma.data.features.event_features import write_case_events
from semma.data.features.invoices import write_invoice_query, write_open_prediction
from semma.data.sources.cleaning import TextProfile, mark_local_days, profile_text_column
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql.clauses import get_table_name, make_alias
from semma.data.sql.expressions import Term, cast_to_feature, make_column_term, translate
from semma.errors import InputError
from semma.export import source_sql
from semma.export.dialects import NO_QUERY_ADVICE, Dialect
from semma.export.ensemble_sql import EnsembleSql, write_limit_sql
from semma.export.formulas import (
    Formulas,
    clipped,
    find_words,
    number,
    pack_columns,
    requires_arrays,
    weighted,
)
from semma.export.rule_sql import write_occurrence_query
from semma.export.translation import quote_name, require_time_series, translate_sql, write_statement
from semma.io.column_spec import Types
from semma.model.expected_amount import get_overshoot_name
from semma.model.pipeline import Model, get_rule_score_name
from semma.model.rule_score import RULE_PREFIX

# The features in one SELECT, where all of them are too many. Their intermediate columns must fit too.
FEATURE_BLOCK_SIZE = 500


class Query(NamedTuple):
    """`types` has the columns that the `text` reads from each source, and `feature_names` what it builds."""

    text: str
    types: dict[str, Types]
    feature_names: list[str]


@dataclass
class QueryWriter:
    """
    recipe: the model's, as scoring applies it to `sources`.
    as_of: the moment of scoring, or None for the data's last.
    table_names: the database's table for any source whose table does not have the default name.
    """

    model: Model
    recipe: DatasetSpec
    sources: Sources
    as_of: int | None
    table_names: Mapping[str, str]
    _profiles: dict[tuple[str, str], TextProfile] = field(default_factory=dict)

    def write_predictions(self, dialect: Dialect, customers: Collection[str] | None = None) -> Query:
        """Return the query for each case's keys and prediction. `customers` limits it to those ids."""
        dataset_spec, prediction_formulas = (
            self.recipe,
            _PredictionFormulas(self.model, self.recipe, Formulas(dialect)),
        )
        results = prediction_formulas.add_results()
        used_columns = prediction_formulas.formulas.find_columns(results.values())
        feature_names = [
            name for name, column in prediction_formulas.columns.items() if column in used_columns
        ]
        rule_indices = [
            index for index in range(len(prediction_formulas.rules)) if f"rule_{index}_found" in used_columns
        ]

        tables, today = source_sql.write_case_tables(dataset_spec, self.as_of, customers)
        is_packed = requires_arrays(len(feature_names) + len(rule_indices) + 4, dialect)
        blocks = batched(feature_names, FEATURE_BLOCK_SIZE, strict=False) if is_packed else [feature_names]
        selected, joins, references = ["c.customer"], "cases c", dict[str, str]()
        for index, names in enumerate(blocks, 1):
            features, terms = query.write_features_query(dataset_spec, names, where=True)
            columns = {prediction_formulas.columns[name]: terms[name].sql for name in names}
            packed = [
                prediction_formulas.columns[name]
                for name in names
                if is_packed and terms[name].kind == "number"
            ]
            select_list, packed_references = pack_columns(columns, packed, table := f"inputs_{index}")
            tables[table] = (
                f"SELECT {', '.join(['case_no', *select_list])} FROM ({features}) i WHERE in_population"
            )
            selected += [f"{table}.{item.rpartition(' AS ')[2]}" for item in select_list]
            joins += f" JOIN {table} ON {table}.case_no = c.case_no"
            references |= packed_references
        if rule_indices:
            rules = [prediction_formulas.rules[index] for index in rule_indices]
            tables["occurrences"] = write_occurrence_query(rules, write_case_events(dataset_spec))
            selected += [
                f"COALESCE(o.found_{position}, 0) AS rule_{index}_found"
                for position, index in enumerate(rule_indices)
            ]
            joins += " LEFT JOIN occurrences o ON o.case_no = c.case_no"
        if dataset_spec.invoices:
            selected += ["v.invoice_key", "v.waited", "v.allowed"]
            joins += f" JOIN ({write_invoice_query(dataset_spec, today)}) v ON v.case_no = c.case_no"
        tables["known"] = f"SELECT {', '.join(selected)} FROM {joins}"
        parts, types = self._translate_with_sources(tables, dialect)

        steps, values = prediction_formulas.formulas.write_steps(list(results.values()), "known", references)
        casts = {"prediction": "CAST({} AS DOUBLE)"}
        if self.model.ensemble.champion_card_:
            casts["points"] = "CAST({} AS INTEGER)"
        select_list = [
            f"{casts.get(name, '{}').format(values[formula])} AS {quote_name(name)}"
            for name, formula in results.items()
        ]
        result = translate_sql(f"SELECT {', '.join(select_list)} FROM {list(steps)[-1]}", dialect)
        return Query(write_statement(parts | steps, result, dialect), types, feature_names)

    def write_features(self, dialect: Dialect, names: Iterable[str], customer: str) -> str:
        """Return a query for the features in `names`, in order, of the cases of one `customer`."""
        tables, _ = source_sql.write_case_tables(self.recipe, self.as_of, [customer])
        tables["inputs"], terms = query.write_features_query(self.recipe, names, where=True)
        result = f"SELECT {', '.join(term.sql for term in terms.values())} FROM inputs WHERE in_population"
        return write_statement(self._translate_with_sources(tables, dialect)[0], result, dialect)

    def write_cleaned_rows(self, dialect: Dialect, name: str, types: Types, raw_table: str) -> str:
        """Return a query for the columns in `types` of the source `name`, as the query cleans them."""
        tables = self._write_cleaning_tables(name, types, raw_table)
        parts = {table: translate_sql(sql, dialect) for table, sql in tables.items()}
        return write_statement(
            parts, f"SELECT {', '.join(map(make_alias, types))} FROM {list(parts)[-1]}", dialect
        )

    def _translate_with_sources(
        self, tables: dict[str, str], dialect: Dialect
    ) -> tuple[dict[str, str], dict[str, Types]]:
        """Return `tables` in `dialect`, after those that clean the sources; and the columns that are read."""
        words, source_tables, used_types = find_words(" ".join(tables.values())), dict[str, str](), {}
        for name, table in self.sources.tables.items():
            types = used_types[name] = {
                column: spec
                for column, spec in table.types.items()
                if column in table.roles.values() or make_alias(column) in words
            }
            for column in (column for column, spec in types.items() if spec["type"] == "date"):
                require_time_series(dialect, f'the date column "{column}"')
            raw_table = source_sql.write_raw_table_name(name, self.table_names)
            source_tables |= self._write_cleaning_tables(name, types, raw_table)
            cleaned_table = list(source_tables)[-1]
            source_tables[get_table_name(name)] = source_sql.write_typed_table(
                name, types, table.roles, cleaned_table
            )
        parts = {
            name: translate_sql(sql, dialect, pretty=True) for name, sql in (source_tables | tables).items()
        }
        return parts, used_types

    def _write_cleaning_tables(self, name: str, types: Types, raw_table: str) -> dict[str, str]:
        texts = [column for column, spec in types.items() if spec["type"] == "text"]
        for column in texts:
            if (name, column) not in self._profiles:
                known = self.recipe.categories.get(column, []) if name == "table" else []
                self._profiles[name, column] = profile_text_column(self.sources, name, column, known)
        profiles = {column: self._profiles[name, column] for column in texts}
        return source_sql.write_cleaning_tables(
            name, mark_local_days(self.sources, name, types), profiles, raw_table
        )


def check_support(dataset_spec: DatasetSpec, dialect: Dialect) -> None:
    """Raise InputError for a `dataset_spec` that no query in `dialect` can follow."""
    if dataset_spec.timed:
        require_time_series(dialect, f"the timed source `{dataset_spec.timed[0]}`")
    if dataset_spec.id_name not in next(iter(dataset_spec.types.values())):
        raise InputError("The query returns each customer's id, so the study needs `table.id`.")
    for name in (name for name, ledger in dataset_spec.ledgers.items() if ledger.due and dialect.is_spark):
        raise InputError(
            f"`ledgers.{name}` has `due`, and Spark does not finish planning a query with open invoices. "
            f"Use duckdb or postgres. {NO_QUERY_ADVICE}"
        )
    for feature in dataset_spec.features.values():
        if feature.requires == "ordered_sums" and not dialect.has_ordered_sums:
            raise InputError(
                f'This model computes "{feature.name}" from sums that depend on the order of their terms, '
                f"and {dialect.name} cannot sum in order. Run the study again, and export the new run."
            )
        if feature.requires == "row_order":
            raise InputError(
                f'This model takes the latest "{feature.column}" by the order of the file\'s rows, and a '
                "table has no order. Run the study again, and export the new run."
            )


class _PredictionFormulas:
    """From a case's built `columns`, and the patterns found in its events, to its prediction."""

    def __init__(self, model: Model, dataset_spec: DatasetSpec, formulas: Formulas) -> None:
        self.model, self.formulas = model, formulas
        self.auxiliary = build_auxiliary_features(dataset_spec, dataset_spec.baseline_column)
        kinds = query.write_features_query(
            dataset_spec, dict.fromkeys([*dataset_spec.inputs, *model.given, *self.auxiliary])
        )[1]
        self.columns = {name: make_alias(name, f"in{index}") + "_" for index, name in enumerate(kinds)}
        self.built = {name: self._add_column(self.columns[name], term.kind) for name, term in kinds.items()}
        self.rules = model.rules.classifier.ruleset_.rules if model.rules else []

    def add_results(self) -> dict[str, str]:
        """Return the formula for each column of the result: the keys, `prediction` and any `points`."""
        model, dataset_spec, formulas = self.model, self.model.recipe, self.formulas
        inputs = self._add_features()
        external = {
            name: self._add_prior_shift(self.built[name].sql, -model.prior_shift) for name in model.given
        }
        if model.rules:
            met, external[get_rule_score_name(model.given)] = self._add_rules()
            inputs |= met
        baseline = self._get_auxiliary_formulas("baseline").get(dataset_spec.baseline_column or "")
        ensemble = EnsembleSql(
            formulas, model.ensemble, inputs, external, baseline, get_rule_score_name(model.given)
        )
        prediction = self._add_prior_shift(ensemble.prediction(model.ensemble.champion_), model.prior_shift)
        keys = {dataset_spec.id_name: formulas.column("customer", "text")}
        if dataset_spec.invoices:
            keys[dataset_spec.ledgers[dataset_spec.invoices].key or ""] = formulas.column(
                "invoice_key", "text"
            )
            terms = {name: self._add_column(name, "number") for name in ("waited", "allowed")}
            prediction = formulas.add(
                translate(
                    write_open_prediction(dataset_spec), terms | {"prediction": Term(prediction, "number")}
                ).sql
            )
        results = {"prediction": prediction}
        if card := model.ensemble.champion_card_:
            results["points"] = ensemble.members.add_points(card)
        return {f"{name} (input)" if name in results else name: key for name, key in keys.items()} | results

    def _get_auxiliary_formulas(self, role: str) -> dict[str, str]:
        """Return by name the formula of each auxiliary feature that has `role`."""
        return {
            feature.name: self.built[key].sql
            for key, feature in self.auxiliary.items()
            if feature.role == role
        }

    def _add_column(self, name: str, kind: str) -> Term:
        return Term(self.formulas.column(make_column_term(name, kind).sql, kind), kind)

    def _add_features(self) -> dict[str, str]:
        """As the Modify stage left them, and the overshoot of the personal limit."""
        model, formulas = self.model, self.formulas
        terms = {name: self.built[name] for name in model.recipe.inputs}
        for name, expression in model.inputs.derived:
            term = cast_to_feature(translate(expression, terms))
            uses = [operand.sql for operand in terms.values() if re.search(rf"\b{operand.sql}\b", term.sql)]
            terms[name] = Term(
                formulas.add(make_column_term(term.sql, term.kind).sql, uses, term.kind), term.kind
            )
        inputs = {name: term.sql for name, term in terms.items()}
        if expected_amount := model.usual:
            earlier = self._get_auxiliary_formulas("earlier")
            (latest,) = self._get_auxiliary_formulas("latest").values()
            ensemble = EnsembleSql(
                formulas, expected_amount.ensemble, earlier, {}, earlier[f"{model.recipe.limit_of}_last"]
            )
            limit = write_limit_sql(
                formulas,
                expected_amount.limits,
                earlier,
                ensemble.prediction(expected_amount.ensemble.champion_),
            )
            inputs[get_overshoot_name(model.recipe)] = formulas.add(f"{latest} - {limit}")
        return inputs

    def _add_rules(self) -> tuple[dict[str, str], str]:
        """Return whether each adverse rule is met, by its name; and the rule score."""
        rules, formulas = self.model.rules, self.formulas
        assert rules
        ruleset = rules.classifier.ruleset_

        def add_rule_column(index: int, negated: bool) -> str:
            return formulas.column(f"CAST({'1 - ' * negated}rule_{index}_found AS DOUBLE)")

        met = {
            f"{RULE_PREFIX}{rule}": add_rule_column(index, rule.negated)
            for index, rule in enumerate(rules.oriented_rules)
        }
        applies = [add_rule_column(index, rule.negated) for index, rule in enumerate(self.rules)]
        logit = formulas.arithmetic(weighted(applies, ruleset.effects, np.diff(ruleset.intercepts)[0]))
        probability = f"1 / (1 + EXP(-CAST({clipped(logit, -700, 700)} AS DOUBLE)))"
        return met, formulas.add(weighted([f"({probability})"], [rules.high - rules.low], rules.low))

    def _add_prior_shift(self, probability: str, logit: float) -> str:
        if not logit:
            return probability
        return self.formulas.add(
            f"{probability} / ({probability} + (1 - {probability}) * {number(np.exp(-logit))})"
        )
