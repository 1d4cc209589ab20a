"""A study file's YAML as nested dicts of text, exactly as typed, and `--set` changes to it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from semma.errors import InputError

Document = dict[str, Any]
Key = tuple[str | int, ...]

# Aliases can nest, so that a few lines stand for billions of values.
MOST_VALUES = 100_000
MOST_BYTES = 500_000
_PATH_KEYS = {(key,) for key in ("path", "catalog", "notebooks", "table", "history", "events")}
_GARBLED_PATH = re.compile(r"[\x00-\x1f\x85\xa0\u2028\u2029]")
_NOTHING = {"", "~", "null"}
_QUOTING_HINT = (
    "Use plain spaces, not tabs or no-break ones, "
    "and put single quotes around a value that holds a colon, a brace or a backslash."
)


def read_document(path: Path) -> tuple[Document, dict[Key, int]]:
    """The settings in a file, and the line on which each key stands."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the study file {path}: {error.strerror}. `semma init DATA` writes one."
        ) from None
    is_data = len(content) > MOST_BYTES or path.suffix.lower() == ".csv"
    document, lines = (None, {}) if is_data else _parse(content, path.name)
    if not isinstance(document, dict):
        raise InputError(
            f"{path.name} is not a study file: that has lines such as `name: my-study`. "
            "`semma init DATA` writes one."
        )
    return document, lines


def apply_setting(document: Document, setting: str) -> Key:
    """Change `document` as `KEY=VALUE` says, and return the key. Dots lead into blocks and lists."""
    name, equals, text = setting.partition("=")
    if not equals or not re.fullmatch(r"[^.:/]+(\.[^.:/]+)*", name):
        raise InputError("--set takes KEY=VALUE, such as --set seed=1 or --set table.path=march.csv.")
    key: list[str | int] = []
    holder: Any = document
    *parents, last = name.strip().split(".")
    for part in parents:
        key.append(_place(holder, part, name))
        if isinstance(holder, dict) and not isinstance(holder.get(part), dict | list):
            if text in _NOTHING:  # removing what is not there must not switch its block on
                holder = {}
            holder[part] = {}
        holder = holder[key[-1]]
    key.append(_place(holder, last, name))
    if re.fullmatch(r"\[.*\]|\{\s*\}|\{[^{}]*: .*\}", text):
        holder[key[-1]] = _parse(text, f"--set {name}")[0]
    elif text not in _NOTHING:
        holder[key[-1]] = text
    elif key[-1] != last or last in holder:  # a place in a list, or a key that is there
        holder.pop(key[-1])
    return tuple(key)


def map_text(value: Any, change: Callable[[str, Key], Any], key: Key = ()) -> Any:
    """A copy of `value` in which `change(text, key)` has replaced each text."""
    if isinstance(value, dict):
        return {name: map_text(item, change, (*key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change, (*key, place)) for place, item in enumerate(value)]
    return change(value, key) if isinstance(value, str) else value


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def _place(holder: Any, part: str, name: str) -> str | int:
    if isinstance(holder, dict):
        return part
    if not part.isdecimal() or int(part) >= len(holder):
        raise InputError(f'--set {name}: "{part}" is no place in a list of {len(holder)}, counted from 0.')
    return int(part)


def _parse(content: bytes | str, where: str) -> tuple[Any, dict[Key, int]]:
    """Walk YAML's syntax tree, since its own types would turn NO into False and 007 into 7."""
    lines: dict[Key, int] = {}

    def build(node: yaml.Node, key: Key) -> Any:
        lines.setdefault(key, node.start_mark.line + 1)
        if len(lines) > MOST_VALUES or len(key) > 20:
            raise InputError(f"{where} is too large or too deeply nested for a study file.")
        if isinstance(node, yaml.ScalarNode):
            if node.style == '"' and _GARBLED_PATH.search(node.value) and key[-1:] in _PATH_KEYS:
                raise InputError(
                    f"{where}, line {node.start_mark.line + 1}: between double quotes, a backslash starts a "
                    "control character. Put single quotes around this path."
                )
            return None if node.style is None and node.value in _NOTHING else node.value
        if isinstance(node, yaml.SequenceNode):
            return [build(item, (*key, place)) for place, item in enumerate(node.value)]
        assert isinstance(node, yaml.MappingNode)
        block = {}
        for name, item in node.value:
            line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{where}, line {line}: this is not a setting. {_QUOTING_HINT}")
            if name.value in block:
                raise InputError(f"{where}, line {line}: `{name.value}` is given twice. Keep one.")
            lines[(*key, name.value)] = line
            block[name.value] = build(item, (*key, name.value))
        if node.flow_style and len(block) == 1 and name.end_mark.index == item.end_mark.index:
            return f"{{{name.value}}}"  # an unquoted {placeholder}
        merged = block.pop("<<", None)
        # A model may be named without settings; elsewhere an empty value means the default.
        empty: Document | None = {} if key == ("models",) else None
        block = {name: empty if item is None else item for name, item in block.items()}
        block = (merged if isinstance(merged, dict) else {}) | block
        return {name: item for name, item in block.items() if item is not None}

    try:
        root = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        marks = sorted({mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark})
        place = f"line {marks[0]}" if len(marks) == 1 else f"lines {marks[0]} to {marks[-1]}"
        raise InputError(f"{where}, {place}: this is not YAML ({error.problem}). {_QUOTING_HINT}") from None
    except yaml.YAMLError, RecursionError:
        raise InputError(f"{where} is not a study file in UTF-8 text. Save it as UTF-8.") from None
    return (build(root, ()) if root else None), lines
