"""Numbers as people write them: 1234.5, 1.234,50, 1 234,50, $1,234.50, (12), 12- and 5%."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semma.io.arrays import flags, holds, matches

MARKS = (".", ",")

_CURRENCY = r"(?:(?:US|R|A|C)?\p{Sc}|zł|Kč|Ft|kr\.?|EUR|USD|GBP|PLN|CHF|CZK|SEK|NOK|DKK|HUF|AUD|CAD|INR|JPY)"
_GROUPED = {
    ".": r"[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3}",  # the second is India's 12,34,567
    ",": r"[1-9]\d{0,2}([. ']\d{3})+",
}
_NOT_THOUSANDS = r"(?m)[.,](\d{0,2}|\d{4,})$|(^|-)0?[.,]|\d{4}[.,]|[.,]\d*[eE]"


def plain_numbers(text: pa.Array) -> dict[str, np.ndarray] | None:
    """The quick way, for bare digits with a decimal mark that can mean nothing else."""
    glance = "\n".join(filter(None, text[:32].to_pylist()))
    if re.search(r"[^\d\n.,eE+-]|\d-|[.,]\d*[.,]|(?m:^[.-]$)", glance):  # a long cast is slow to fail
        return None
    marks = [mark for mark in MARKS if mark in glance] or [m for m in MARKS if holds(text, m.encode())]
    if len(marks) == 2:
        return None
    if marks and not (re.search(_NOT_THOUSANDS, glance) or matches(text, _NOT_THOUSANDS).any()):
        return None
    if marks == [","] and holds(text, b"."):
        return None
    if not marks and not text.null_count and not holds(text, b"xX"):  # Arrow would read 0x1F
        with suppress(pa.ArrowInvalid):
            return dict.fromkeys(MARKS, text.cast(pa.int64()).to_numpy())
    try:
        text = _with_points(text) if marks == [","] else text
        return dict.fromkeys(marks or MARKS, text.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def parse_numbers(text: pa.Array) -> dict[str, np.ndarray]:
    """The values under each decimal mark; NaN where one does not fit it."""
    thousands, sign, scale = np.zeros(len(text), bool), np.ones(len(text)), np.ones(len(text))
    if matches(text, r"[^\d., -]|.-").any():
        thousands = matches(text, r"^[^R]*[$£].*,\d{3}\)?$")  # $1,234 has no decimal comma
        for pattern, replacement in [
            ("[−–]", "-"),
            ("’", "'"),
            (rf"^{_CURRENCY} *-$|^- *{_CURRENCY}$", "0"),  # Excel's accounting format
            (rf"^([-+(]?) ?{_CURRENCY} ?| ?{_CURRENCY}(\)?)$", r"\1\2"),
            ("(?i)^true$", "1"),
            ("(?i)^false$", "0"),
        ]:
            text = pc.replace_substring_regex(text, pattern, replacement)
        sign[matches(text, r"^[-(]|-$")] = -1
        scale[matches(text, r"%\)?$")] = 100
        text = pc.replace_substring_regex(
            text, r"^\(([^%]*?) ?%?\)$|^[-+]? ?([^%-]*?(?:[eE]-\d+)?) ?%?$|^(.*)-$", r"\1\2\3"
        )
    else:
        sign[flags(pc.starts_with(text, "-"))] = -1
        text = pc.ascii_ltrim(text, "- ")

    readings = {}
    for mark, other in (MARKS, MARKS[::-1]):
        digits = rf"(\d+|{_GROUPED[mark]})([{mark}]\d*)?|[{mark}]\d+"
        fits = matches(text, rf"^(({digits})([eE][-+]?\d+)?|(?i:inf|infinity))$") & ~(
            thousands & (mark == ",")
        )
        bare = pc.if_else(fits, text, None)
        for separator in (other, " ", "'"):
            bare = pc.replace_substring(bare, separator, "") if holds(bare, separator.encode()) else bare
        values = _with_points(bare).cast(pa.float64())
        readings[mark] = values.to_numpy(zero_copy_only=False) * sign / scale
    return readings


def _with_points(text: pa.Array) -> pa.Array:
    """A point for each comma. Swapping the bytes is several times quicker than Arrow's replacement."""
    valid, offsets, data = text.buffers()
    pointed = pa.py_buffer(data.to_pybytes().replace(b",", b".") if data else b"")
    return pa.Array.from_buffers(text.type, len(text), [valid, offsets, pointed], offset=text.offset)
