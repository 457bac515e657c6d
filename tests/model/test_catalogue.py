"""The catalogue of rules agrees with the suites, and refuses a bad record."""

import subprocess
import sys
import zipfile

import pytest

from acklake.errors import AcklakeError
from acklake.lake.packaged import packaged_texts
from acklake.model.catalogue import STANDING_RULES, Closes, Family, Plans, Rule, parse_rules, rules
from tests.support.processes import ROOT

RECORD = """
[toy_rule]
family = "loss"
title = "A toy"
closes = "by_hand"
advice = { otherwise = "restore" }
"""


def test_a_record_becomes_a_rule():
    assert parse_rules(RECORD) == {"toy_rule": Rule("toy_rule", Family.LOSS, "A toy", Closes.BY_HAND, Plans("restore"))}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"loss"', '"los"', "toy_rule .* family is 'los', and must be one of loss, divergence"),
        ('"by_hand"', "[]", "closes is .., and must be one of when_sound"),
        ('title = "A toy"', "", "toy_rule .* it lacks title"),
        ('"A toy"', '" "', "title must be text"),
        ("title", "titel", "it has titel, but the keys are family, title, closes, advice"),
        ("otherwise", "as_loss", "its advice lacks otherwise"),
        ('{ otherwise = "restore" }', '"restore"', "its advice must be a table"),
        ('"restore"', "3", "advice.otherwise must be text"),
        ("toy_rule", "Toy-Rule", "lower-case words"),
        ("[toy_rule]", "[toy_rule]\n[toy_rule]", "not TOML.*toy_rule"),
    ],
)
def test_a_bad_record_is_refused_with_its_fault(old, new, message):
    with pytest.raises(AcklakeError, match=message):
        parse_rules(RECORD.replace(old, new))


def test_each_family_is_a_shipped_suite_and_has_rules():
    assert {rule.family for rule in rules().values()} == set(Family) <= set(packaged_texts("expectations", ".json"))


def test_the_rules_about_the_set_up_are_the_standing_ones():
    assert STANDING_RULES == ("fsync_exposure", "known_bug")


def test_it_loads_from_a_zip_with_no_other_package():
    with zipfile.ZipFile("acklake.zip", "w") as archive:
        for name in ("__init__.py", "errors.py", "model/__init__.py", "model/catalogue.py", "model/catalogue.toml"):
            archive.write(ROOT / "jobs" / "acklake" / name, f"acklake/{name}")
    code = "import sys; sys.path.append('acklake.zip'); from acklake.model.catalogue import rules; print(*rules())"
    result = subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout.split() == list(rules())
