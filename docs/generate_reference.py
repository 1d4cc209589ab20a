"""Writes reference.md from the docstrings of semma's public names.

python docs/generate_reference.py
"""

import inspect
import re
from functools import cached_property
from pathlib import Path

from docstring_parser import DocstringStyle, parse

import semma
from semma.data.dataset import Dataset
from semma.workflow.stored_run import Run

PATH = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

Every public name of `semma`, and the two types that they return. `python docs/generate_reference.py` writes
this page from the docstrings. In the examples, `run` is an opened run of a small demo study, and `scoring` is
one of its lists.
"""
# These are for the library's own use, and may change.
HIDDEN_MEMBERS = {
    *("to_state", "from_state", "render", "get_parts", "build_record", "save_outputs", "read_findings"),
    *("fit_codes", "require_repeatable", "sources", "preparation", "submodels", "dunning", "comparison"),
}


def format_signature(name, item):
    try:
        parameters = inspect.signature(item, annotation_format=inspect.Format.STRING).parameters.values()
    except ValueError:  # An exception class has none.
        return name
    parameters = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(parameters)}"


def format_text(text):
    return " ".join((text or "").replace("``", "`").split())


def format_members(item):
    """Yield a list item for each method and property that `item` defines and documents."""
    for name, member in vars(item).items():
        if name.startswith("_") or name in HIDDEN_MEMBERS:
            continue
        is_property = isinstance(member, property | cached_property)
        if not (is_property or inspect.isroutine(member)) or not member.__doc__:
            continue
        if is_property or getattr(item, name).__module__.startswith("semma"):
            heading = name if is_property else format_signature(name, getattr(item, name))
            yield f"- `{heading}`: {format_text(member.__doc__.split(chr(10) * 2)[0])}"


def format_entry(name, item):
    text, _, examples = inspect.getdoc(item).partition("Examples\n--------\n")
    docstring = parse(text, DocstringStyle.NUMPYDOC)
    paragraphs = [f"## {name}", docstring.short_description, docstring.long_description]
    if docstring.params and docstring.params[0].args[0] == "param":
        paragraphs.insert(1, f"`{format_signature(name, item)}`")
    for kind, title in (("param", "Parameters"), ("attribute", "Attributes")):
        rows = [each for each in docstring.params if each.args[0] == kind]
        lines = [f"- `{each.arg_name}`: {format_text(each.description)}" for each in rows]
        paragraphs += [f"{title}:", "\n".join(lines)] * bool(lines)
    if (returns := docstring.returns) and returns.description:
        paragraphs.append(f"Returns ({returns.type_name}): {format_text(returns.description)}")
    if inspect.isclass(item) and (members := list(format_members(item))):
        paragraphs += ["Methods and properties:", "\n".join(members)]
    paragraphs.append(examples and f"```py\n{examples}\n```")
    return "\n\n".join(filter(None, paragraphs))


def generate_reference():
    items = {name: getattr(semma, name) for name in semma.__all__} | {"Dataset": Dataset, "Run": Run}
    entries = [format_entry(name, items[name]) for name in sorted(items, key=str.casefold)]
    return re.sub(r" +\n", "\n", "\n\n".join([INTRODUCTION.strip(), *entries])) + "\n"


if __name__ == "__main__":
    PATH.write_text(generate_reference(), encoding="utf-8")
