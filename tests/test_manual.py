"""The manual says what the code does."""

import re

import pytest
from pydantic import BaseModel

from acklake.lake.packaged import packaged_texts
from acklake.settings import Budget, Probe, Settings
from acklake.status.advice import RULES
from infra.write_tables_page import PAGE, page
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_tables_page_is_current():
    assert PAGE.read_text() == page(), "Run `make docs`."


def test_every_rule_has_a_section_advice_and_a_suite():
    sections = re.split(r"^### `(\w+)`$", (ROOT / "docs" / "rules.md").read_text(), flags=re.MULTILINE)[1:]
    assert sorted(sections[::2]) == sorted(RULES)
    assert all("**Cannot see**" in text and "**Do:**" in text for text in sections[1::2])
    suites = "".join(packaged_texts("expectations", ".json").values())
    assert [rule for rule in RULES if f"'{rule}'" not in suites] == []


def test_every_setting_is_described():
    def names(model):
        for name, field in model.model_fields.items():
            is_section = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
            yield from names(field.annotation) if is_section else [name]

    manual = "".join(path.read_text() for path in PAGES)
    settings = (*names(Settings), *names(Budget), *names(Probe))
    assert [name for name in settings if not re.search(rf"\b{name}\b", manual)] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", path.read_text()):
        file = path.parent / target if target else path
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
