"""The exceptions that users meet, and helpers for their messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# user:PASSWORD@host, a password=PASSWORD option, or the PWD of an ODBC string, which may be URL-encoded.
_PASSWORD = re.compile(
    r"(:/{1,2}[^\s:/]*:)\S+(?=@)|((?:[?&;]|%3B)(?:\w*password|passwd|pwd)(?:=|%3D))(?:(?!%3B)[^&;\s])+",
    re.IGNORECASE,
)


class InputError(ValueError):
    """A mistake in data or settings. The message names the file or key, the cause and the fix.

    Examples
    --------
    >>> issubclass(InputError, ValueError)
    True
    """

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows: the message, and not a screen of the library's code above it."""
        return [f"InputError: {self}"]


class NoRowsError(InputError):
    """A source is empty, which some may be."""


class RunError(RuntimeError):
    """The message says why, in a line or two. The notebook's own traceback is for the log."""

    traceback = ""


def did_you_mean(name: object, choices: Iterable[object]) -> str:
    """A sentence that suggests the closest of `choices`, or an empty string.

    >>> did_you_mean("defualt", ["age", "default"])
    ' Did you mean "default"?'
    """
    spellings = {str(choice).casefold(): choice for choice in choices}
    close = get_close_matches(str(name).casefold(), spellings, n=1)
    return f' Did you mean "{spellings[close[0]]}"?' if close else ""


def mask_passwords(text: str) -> str:
    """
    >>> mask_passwords("postgresql://ann:p@ss@db/billing")
    'postgresql://ann:***@db/billing'
    """
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)
