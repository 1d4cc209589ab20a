"""Executed notebooks as one HTML page, without their code.

A `#` or `##` heading opens a section. A heading cell tagged `details` folds its section, and a `#` heading
tagged `printable` opens a part that can be printed alone. The outputs of cells tagged `summary` move to the
first screen, and cells tagged `scratch` are left out.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import mistune
from markupsafe import Markup
from nbformat import NotebookNode
from nbformat.v4 import to_notebook

from semma import __version__
from semma.report.templating import BLOCK_TYPE, templates

_HEADING = re.compile(r"(#{1,2}) +(.+)\n*")
_TITLE = Markup('<p class="title"><strong>{}</strong></p>')
# Where each kind of block stands on the first screen, in order.
_POSITIONS = {
    "top": ("about", "verdict", "refusal", "key figures"),
    "columns": ("advice", "warning", "note", "rules", "chart"),
}


class Output(NamedTuple):
    html: Markup
    kind: str = ""


@dataclass
class Section:
    """`has_content` is false while it holds nothing but the standard notebooks' own prose."""

    title: str = ""
    level: int = 1
    anchor: str = ""
    folded: bool = False
    printable: bool = False
    parts: list[Markup] = field(default_factory=list)
    has_content: bool = False


def build_report(
    notebook_paths: Sequence[Path],
    out_path: Path,
    title: str,
    stamp: str = "",
    links: Mapping[str, str] | None = None,
    standard_prose: Collection[str] = (),
) -> None:
    """Write the page of the executed notebooks to `out_path`.

    `stamp` says which run or list it is of, and `links` maps a text to the address of a related page.
    A section is left out if it has no output, and no Markdown cell other than those in `standard_prose`.
    """
    sections = [Section()]
    lifted: list[Output] = []
    for cell in _read_cells(notebook_paths):
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "markdown" and (text := cell.source.strip()):
            if heading := _HEADING.match(text):
                anchor, level = f"section-{len(sections)}", len(heading[1])
                printable = "printable" in tags if level == 1 else sections[-1].printable
                sections.append(Section(heading[2], level, anchor, "details" in tags, printable))
                text = text[heading.end() :]
            if text:
                sections[-1].parts.append(_wrap("prose", mistune.html(text)))
            sections[-1].has_content |= cell.source not in standard_prose
        elif cell.cell_type == "code":
            # pyplot displays a figure a second time if it is also the cell's last expression.
            outputs = list(dict.fromkeys(_convert_outputs(cell)))
            if "summary" in tags:
                lifted += outputs
            elif outputs:
                repeated = _TITLE.format(sections[-1].title)
                sections[-1].parts += [output.html.replace(repeated, "") for output in outputs]
                sections[-1].has_content = True
    masthead = {"title": title, "stamp": stamp, "links": links or {}, "version": __version__}
    template = templates().get_template("report.html")
    html = template.render(masthead, summary=_arrange_first_screen(lifted), sections=_select_shown(sections))
    out_path.write_text(html, encoding="utf-8")


def write_tables(notebook_paths: Sequence[Path], directory: Path) -> None:
    """Write the numbers of every table and chart in the executed notebooks to `directory`, as CSV files."""
    for cell in _read_cells(notebook_paths):
        for output in cell.get("outputs", ()):
            write_table(output.get("data", {}), directory)


def write_table(bundle: Mapping[str, Any], directory: Path) -> None:
    """Write the numbers in one output's display data, if it has any."""
    if "csv" in (details := bundle.get(BLOCK_TYPE, {})):
        directory.mkdir(exist_ok=True)
        (directory / f"{details['name']}.csv").write_bytes(details["csv"].encode())


def _read_cells(notebook_paths: Sequence[Path]) -> Iterator[NotebookNode]:
    for path in notebook_paths:
        cells = to_notebook(json.loads(path.read_bytes())).cells  # nbformat.read would validate them again.
        yield from (cell for cell in cells if "scratch" not in cell.metadata.get("tags", ()))


def _select_shown(sections: list[Section]) -> list[Section]:
    """Return the sections that have content, and the `#` section above each."""
    shown, has_shown_child = [], False
    for section in reversed(sections):
        if section.has_content or (section.level == 1 and has_shown_child):
            shown.append(section)
        has_shown_child = section.level > 1 and (has_shown_child or section.has_content)
    return shown[::-1]


def _convert_outputs(cell: NotebookNode) -> Iterator[Output]:
    """Yield each output in its richest form. Warnings on stderr, which name local paths, are left out."""
    for output in cell.outputs:
        data = output.get("data", {})
        images = [mime_type for mime_type in ("image/png", "image/jpeg") if mime_type in data]
        if BLOCK_TYPE in data:
            yield Output(Markup(data["text/html"]), data[BLOCK_TYPE]["kind"])
        elif any(mime_type.startswith("application/vnd.semma.") for mime_type in data):
            continue  # A stage's message to the analyst.
        elif html := data.get("text/html") or data.get("image/svg+xml"):
            yield Output(_wrap("output", html))
        elif images:
            image = Markup('<div class="output"><img alt="Chart" src="data:{};base64,{}"></div>')
            yield Output(image.format(images[0], data[images[0]].strip()))
        elif "text/markdown" in data:
            yield Output(_wrap("prose", mistune.html(data["text/markdown"])))
        elif text := data.get("text/plain") or (output.get("name") == "stdout" and output.text):
            yield Output(Markup("<pre>{}</pre>").format(text))


def _wrap(css_class: str, html: object) -> Markup:
    return Markup('<div class="{}">{}</div>').format(css_class, Markup(html))


def _arrange_first_screen(outputs: list[Output]) -> dict[str, list[Markup]]:
    arranged = {
        position: [output.html for kind in kinds for output in outputs if output.kind == kind]
        for position, kinds in _POSITIONS.items()
    }
    known_kinds = {kind for kinds in _POSITIONS.values() for kind in kinds}
    return arranged | {"rest": [output.html for output in outputs if output.kind not in known_kinds]}
