"""One thing that is wrong with a source. The manual calls it a finding."""

from typing import NamedTuple

CODES = (
    *("stale", "gap", "short", "thin", "repeated", "vanished"),
    *("respelt", "empty", "scale", "changed", "unmatched"),
)


class ExtractViolation(NamedTuple):
    """`message` follows the source's title. `subject` is the column or the kind of event, if there is one."""

    code: str
    message: str
    subject: str = ""

    def format_name(self, source: str) -> str:
        """Return the name that `--accept` takes, such as scale:history.bill."""
        return f"{self.code}:{source}{f'.{self.subject}' * bool(self.subject)}"
