"""An ensemble's champion, and a personal limit, as SQL formulas. Only the members that count are written."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from semma.assess import PersonalLimits
from semma.ensemble.combiners import Mean, RidgeStacking, line_link
from semma.ensemble.filter import ComponentFilter
from semma.ensemble.losses import Objective
from semma.ensemble.mixer import CLIP, RAMP_HEIGHT, ComponentMixer
from semma.ensemble.mlp import Network
from semma.ensemble.stacking import Ensemble
from semma.export.formulas import Formulas, arcsinh, banded, clipped, indicator, number, total, weighted
from semma.export.member_sql import MemberSql, write_network, write_trees


class EnsembleSql:
    """`inputs` has a formula for each input, and `given` for each column of `predictions`.

    `complete` is the one of those that never has a gap.
    """

    def __init__(
        self,
        formulas: Formulas,
        ensemble: Ensemble,
        inputs: Mapping[str, str],
        given: Mapping[str, str],
        baseline: str | None,
        complete: str = "",
    ) -> None:
        self.formulas, self.ensemble, self.pool, self.given = formulas, ensemble, ensemble.pool_, given
        self.members = MemberSql(formulas, ensemble.preparation_, inputs)
        self.start = f" + COALESCE({baseline}, {number(self.pool.external.constant)})" if baseline else ""
        self.complete = complete
        self.prediction = cache(self._add_prediction)

    def _add_prediction(self, name: str) -> str:
        """Return the formula for the prediction of the base estimator or combiner `name`."""
        if name in self.pool.models:
            score = self.members.add_score(self.pool.models[name])
            return self._add_inverse_link(self.pool.objective, score + self.start)
        if name in self.pool.external.members:
            return self._add_external(name)
        combiner = self.ensemble.combiners_[name]
        match combiner:
            case ComponentMixer():
                value = self._add_mixer(combiner)
            case ComponentFilter():
                value = self._add_blend(combiner.models_, combiner.line_[:-1], combiner.line_[-1])
            case RidgeStacking():
                value = self._add_stacking(combiner, list(map(self.prediction, combiner.models_)))
            case Mean():
                value = self._add_blend(combiner.models_, combiner.weights_)
        return self._add_clipped(line_link(combiner.objective_), value)

    def _add_blend(self, names: list[str], weights: Any, offset: float = 0) -> str:
        terms = [self.prediction(name) if weight else "" for name, weight in zip(names, weights, strict=True)]
        return self.formulas.arithmetic(weighted(terms, weights, offset))

    def _add_stacking(self, stack: RidgeStacking, P: list[str]) -> str:
        link = line_link(stack.objective_)
        return self._add_inverse_link(
            link, weighted([self._add_link(link, each) for each in P], stack.weights_, stack.intercept_)
        )

    def _add_external(self, name: str) -> str:
        """Return an external prediction, imputed with the mean of the others in the column's own units."""
        external, link = self.pool.external, line_link(self.pool.objective)
        value, lines = (
            self.given[external.members[name]],
            dict(zip(external.members, external.lines, strict=True)),
        )
        if external.members[name] == self.complete:
            return value
        known = [*map(self.prediction, self.pool.models)]
        known += [self._add_rescaled(link, self.given[external.members[each]], lines[each]) for each in lines]
        count = total([indicator(f"{each} IS NOT NULL") for each in known])
        mean = f"{total([f'COALESCE({each}, 0)' for each in known])} / NULLIF({count}, 0)"
        fill = self.formulas.add(f"COALESCE({mean}, {number(external.constant)})")
        slope, offset, low, high = lines[name]
        if np.isfinite(low):
            score = f"({self._add_link(link, fill)} - {number(offset)}) / {number(slope or 1)}"
            fill = self._add_inverse_link(link, clipped(self.formulas.add(score), low, high))
        return self.formulas.add(f"COALESCE({value}, {fill})")

    def _add_mixer(self, mixer: ComponentMixer) -> str:
        formulas, objective, link = self.formulas, mixer.objective_, line_link(mixer.objective_)
        count = len(mixer.models_)
        used = np.ones(count, bool) if mixer.networks_ or mixer.stack_ else mixer.weights_[:count] != 0
        P = [
            self._add_rescaled(link, self.prediction(name), line) if is_used else ""
            for name, line, is_used in zip(mixer.models_, mixer.lines_, used, strict=True)
        ]
        filtered = [
            self._add_clipped(link, self._add_blend(mixer.models_, line[:-1], line[-1])) if weight else ""
            for line, weight in zip(mixer.filter_lines_.values(), mixer.weights_[count:], strict=False)
        ]
        stacked = [self._add_stacking(RidgeStacking.from_state(mixer.stack_), P)] if mixer.stack_ else []
        value = formulas.arithmetic(weighted([*P, *filtered, *stacked], mixer.weights_))
        if mixer.networks_:
            start = self._add_link(objective, value)
            inputs = self._add_mixer_inputs(mixer, P, start)
            outputs = [write_network(formulas, Network(**each), inputs) for each in mixer.networks_]
            value = self._add_inverse_link(
                objective, f"{start} + {number(mixer.scale_ / len(outputs))} * {total(outputs)}"
            )
        if len(values := mixer.values_):
            nearest = banded(value, (values[1:] + values[:-1]) / 2, list(map(number, values)), "<=")
            is_within = f"{value} > {number(values[0])} AND {value} < {number(values[-1])}"
            value = formulas.arithmetic(f"CASE WHEN {is_within} THEN {nearest} ELSE {value} END")
        return value

    def _add_mixer_inputs(self, mixer: ComponentMixer, P: list[str], start: str) -> list[str]:
        formulas = self.formulas
        if mixer.knee_:
            views = [P, [formulas.add(arcsinh(f"{each} / {number(mixer.knee_)}")) for each in P]]
        else:
            views = [[self._add_link(mixer.objective_, each) for each in P]]
        inputs = [
            clipped(formulas.arithmetic(weighted(view, axis, -fitted["mean"] @ axis)), -CLIP, CLIP)
            for view, fitted in zip(views, mixer.views_, strict=True)
            for axis in fitted["unmixing"].T
        ]
        for low, width in zip(mixer.ramps_, np.diff(mixer.ramps_), strict=False):
            ramp = clipped(formulas.arithmetic(f"({start} - {number(low)}) / {number(width)}"), 0, 1)
            inputs.append(weighted([ramp], [RAMP_HEIGHT], -RAMP_HEIGHT / 2))
        return list(map(formulas.arithmetic, inputs))

    def _add_rescaled(self, link: Objective, value: str, line: np.ndarray) -> str:
        slope, offset, low, _ = line
        if np.isinf(low):
            return value
        return self._add_inverse_link(
            link, f"{number(slope)} * {self._add_link(link, value)} + {number(offset)}"
        )

    def _add_clipped(self, objective: Objective, value: str) -> str:
        return self.formulas.arithmetic(clipped(value, objective.low, objective.high))

    def _add_link(self, objective: Objective, value: str) -> str:
        if objective.link == "identity":
            return value
        value = self._add_clipped(objective, value)
        return self.formulas.add(
            f"LN({value} / (1 - {value}))" if objective.link == "logit" else f"LN({value})"
        )

    def _add_inverse_link(self, objective: Objective, score: str) -> str:
        value = self.formulas.add(score)
        if objective.link != "identity":
            value = clipped(value, -700, 700)  # PostgreSQL refuses a result that is too small or too large.
            value = self.formulas.add(
                f"1 / (1 + EXP(-{value}))" if objective.link == "logit" else f"EXP({value})"
            )
        return self._add_clipped(objective, value)


def write_limit_sql(
    formulas: Formulas, limits: PersonalLimits, inputs: Mapping[str, str], expected: str
) -> str:
    """Return the SQL equivalent of `limits.limit`, for features that are all numeric."""
    knots, residuals = limits.knots_, limits.misses_
    between = [
        weighted([f"({expected} - {number(knot)})"], [slope], residual)
        for knot, residual, slope in zip(knots, residuals, np.diff(residuals) / np.diff(knots), strict=False)
    ]
    beyond = (
        weighted([expected], [residuals[-1] / knots[-1]])
        if knots[-1] > residuals[-1]
        else number(residuals[-1])
    )
    scale = formulas.arithmetic(banded(expected, knots, [number(residuals[0]), *between, beyond]))
    excess = banded(expected, limits.edges_, list(map(number, limits.offsets_)))
    if text := limits.to_state()["trees"]:
        numbers = [inputs[name] for name in limits.inputs_]
        distances = [formulas.arithmetic(f"({each} - {expected}) / {scale}") for each in numbers]
        excess += f" + {write_trees(formulas, text, [*numbers, *distances, expected])}"
    limit = formulas.arithmetic(f"{expected} + {scale} * ({excess})")
    limit = formulas.add(f"{limit} + {number(1e-9)} * (ABS({expected}) + ABS({limit}))")
    return formulas.arithmetic(clipped(limit, 0 if limits.never_negative_ else None, None))
