"""The examples in the manual and in the docstrings run, and the manual's links lead somewhere."""

import doctest
import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from semma.study.loading import load_study
from semma.study.schema import Study
from semma.study.sources import Source

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def examples(page):
    return blocks(page, "(?:python|pycon)")


def studies(page):
    return [block for block in blocks(page, "yaml") if re.search("^name:", block, re.M)]


def pages_with(found):
    return pytest.mark.parametrize("page", list(filter(found, PAGES)), ids=lambda page: page.name)


def keys(settings, prefix=""):
    """As docs/study.md spells them: with their block's name, but for those that all sources share."""
    for name, field in settings.model_fields.items():
        yield (
            name
            if issubclass(settings, Source) and name in Source.model_fields.keys() - {"id"}
            else prefix + name
        )
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys(kind, f"{name}.")


@pages_with(examples)
@pytest.mark.slow
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in examples(page):
        if block.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
            assert runner.run(session, clear_globs=False).failed == 0
            names = session.globs
        else:
            exec(compile(block, page.name, "exec"), names)


@pages_with(studies)
def test_study_examples_are_valid(page, tmp_path):
    for text in studies(page):
        (tmp_path / "study.yml").write_text(text, encoding="utf-8")
        assert load_study(tmp_path / "study.yml").name


def test_every_study_key_is_documented():
    manual = (ROOT / "docs" / "study.md").read_text(encoding="utf-8")
    assert {"seed", "split.gap", "actions.cost", "encoding"} <= set(keys(Study))
    assert [key for key in keys(Study) if f"`{key}`" not in manual] == []


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken, "\n".join(broken)


def anchors(page):
    headings = re.findall("^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
