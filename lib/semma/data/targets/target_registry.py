"""The kinds of target."""

from typing import Annotated, get_args

from pydantic import Field

from semma.data.targets.base_target import BaseTarget
from semma.data.targets.column_target import ColumnTarget
from semma.data.targets.days_to_pay_target import DaysToPayTarget
from semma.data.targets.event_target import EventTarget
from semma.data.targets.late_target import LateTarget
from semma.data.targets.next_target import NextTarget
from semma.data.targets.none_target import NoneTarget
from semma.data.targets.overdue_target import OverdueTarget
from semma.data.targets.rolls_target import RollsTarget
from semma.data.targets.when_target import WhenTarget
from semma.study.schema import Study

Target = Annotated[
    ColumnTarget
    | NextTarget
    | EventTarget
    | NoneTarget
    | WhenTarget
    | RollsTarget
    | OverdueTarget
    | LateTarget
    | DaysToPayTarget,
    Field(discriminator="kind"),
]

TARGET_CLASSES: dict[str, type[BaseTarget]] = {
    target_class.model_fields["kind"].default: target_class for target_class in get_args(get_args(Target)[0])
}


def get_target_class(study: Study) -> type[BaseTarget]:
    """Return the class for the `target` of `study`."""
    if isinstance(study.target, str):
        return ColumnTarget
    (kind,) = study.target.given().keys() & TARGET_CLASSES.keys()
    return TARGET_CLASSES[kind]
