"""The manual says what the code does."""

import re

import pytest
from pydantic import BaseModel

from acklake.model.catalogue import rules
from acklake.settings import Budget, Probe, Protected, Route, Settings
from infra import write_commands_page
from infra.write_tables_page import PAGE, RULES_PAGE, page, rules_page
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def parts(heading, text):
    pieces = re.split(heading, text, flags=re.MULTILINE)[1:]
    return zip(pieces[::2], pieces[1::2], strict=True)


def test_the_tables_page_is_current():
    assert PAGE.read_text() == page(), "Run `make docs`."


def test_the_command_reference_is_current():
    assert write_commands_page.PAGE.read_text() == write_commands_page.page(), "Run `make docs`."


def test_the_index_of_rules_is_current():
    assert RULES_PAGE.read_text() == rules_page(), "Run `make docs`."


def test_every_rule_has_a_section_under_its_family():
    sections = {
        name: (family.lower(), "**Cannot see**" in text, "**Do:**" in text)
        for family, chapter in parts(r"^## (\w+)$", RULES_PAGE.read_text())
        for name, text in parts(r"^### `(\w+)`$", chapter)
    }
    assert sections == {name: (rule.family, True, True) for name, rule in rules().items()}


def test_every_setting_is_described():
    def names(model):
        for name, field in model.model_fields.items():
            is_section = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
            yield from names(field.annotation) if is_section else [name]

    manual = "".join(path.read_text() for path in PAGES)
    settings = (*names(Settings), *names(Budget), *names(Probe), *names(Protected), *names(Route))
    assert [name for name in settings if not re.search(rf"\b{name}\b", manual)] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", path.read_text()):
        file = path.parent / target if target else path
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
