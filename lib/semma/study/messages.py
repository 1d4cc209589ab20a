"""Words pydantic's findings for the person who typed the study file."""

from collections.abc import Callable, Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from semma.errors import did_you_mean, mask_passwords
from semma.study.document import Document, Key, dotted
from semma.study.schema import Study

MOST_SHOWN = 5
_EXPECTED = {
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number such as 0.25",
    "float_type": "a number such as 0.25",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "a single value",
    "list_type": "a list such as [a, b]",
    "dict_type": "a block of `key: value` lines",
    "model_type": "a block of `key: value` lines",
}


def describe_mistakes(error: ValidationError, document: Document, where: Callable[[Key], str]) -> str:
    """A line for each mistake, led by `where(key)`."""
    found = [(_key(details, document), details) for details in error.errors()]
    lines: dict[Key, str] = {}
    for key, details in found:
        others = [(other, more) for other, more in found if more is not details]
        # A setting with two forms fails both; the form that got further is the one that was meant.
        wrong_form = details["type"].endswith("_type") and any(
            other[: len(key)] == key and (other != key or not more["type"].endswith("_type"))
            for other, more in others
        )
        misspelt = details["type"] == "missing" and any(
            more["type"] == "extra_forbidden" and other[:-1] == key[:-1] and did_you_mean(other[-1], key[-1:])
            for other, more in others
        )
        if not (wrong_form or misspelt):
            lines.setdefault(key, f"{where(key)}: {_sentence(key, details, document)}")
    return mask_passwords("\n".join(list(lines.values())[:MOST_SHOWN]))


def unknown_key(key: Key, document: Document) -> str:
    return f"there is no setting `{dotted(key)}`.{_suggestion(key, document)}"


def blocks_at(key: Key) -> list[type[BaseModel]]:
    """The blocks of settings that may stand at `key`."""
    blocks: list[type[BaseModel]] = [Study]
    is_name = False
    for part in key:
        if is_name:  # The user's own, as under `ledgers`.
            is_name = False
        elif isinstance(part, str):
            fields = [block.model_fields[part] for block in blocks if part in block.model_fields]
            blocks = [inner for field in fields for inner in _blocks_in(field.annotation)]
            is_name = any(get_origin(field.annotation) is dict for field in fields)
    return [] if is_name else blocks


def _blocks_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_args(annotation):
        for part in get_args(annotation):
            yield from _blocks_in(part)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


def _key(details: ErrorDetails, document: Any) -> Key:
    """Where the mistake is, without the names of types that pydantic puts among the keys."""
    key = []
    for part in details["loc"]:
        if isinstance(part, int) or (isinstance(document, dict) and part in document):
            key.append(part)
            document = document[part] if type(document) in (dict, list) else None
    return (*key, details["loc"][-1]) if details["type"] == "missing" else tuple(key)


def _sentence(key: Key, details: ErrorDetails, document: Document) -> str:
    name, kind, given = f"`{dotted(key)}`", details["type"], details["input"]
    if kind == "extra_forbidden":
        return unknown_key(key, document)
    if kind == "missing":
        return f"{name} is missing. Add it."
    if kind == "value_error":
        return f"{name}: {details['ctx']['error']}" if key else str(details["ctx"]["error"])
    expected = _EXPECTED.get(kind) or details["msg"].removeprefix("Input should be ").replace("'", '"')
    received = f'is "{given}"' if isinstance(given, str) else "has another form"
    if kind not in _EXPECTED and not details["msg"].startswith("Input should be "):
        return f"{name} {received}. {details['msg']}."
    choices = expected.split('"')[1::2] if kind == "literal_error" else []
    return f"{name} {received}, but must be {expected}.{did_you_mean(given, choices)}"


def _suggestion(key: Key, document: Document) -> str:
    known = [name for block in blocks_at(key[:-1]) for name in block.model_fields]
    if len(key) == 1 and key[0] in document.get("vars", ()):
        return f' Did you mean "vars.{key[0]}"?'
    if close := did_you_mean(key[-1], known):
        return close
    if len(key) > 1 and key[-1] in Study.model_fields:
        return f" `{key[-1]}` stands at the start of a line, without indentation."
    for name in Study.model_fields:
        if any(key[-1] in block.model_fields for block in blocks_at((name,))):
            return f' Did you mean "{name}.{key[-1]}"?'
    return f" The settings here are: {', '.join(known)}."
