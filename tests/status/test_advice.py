"""The advice as text. tests/system/test_repairs.py runs it on a cluster."""

import html
import io
import re
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acklake.model.catalogue import rules
from acklake.report.explanation_text import explanation_lines
from acklake.report.templating import environment
from acklake.report.terminal import show
from acklake.status.advice import advise
from acklake.status.explanation import read_explanation
from acklake.status.shell import as_argument, looks_like_an_option
from tests.support.made_up import MadeUpLake
from tests.support.operator import commands

NAMES = ["n2\n$ touch pwned\ntouch pwned\x1b]0;t\x07[red]x[/red]", "n3';$(touch pwned)`touch pwned`\";touch pwned #<b>"]
CASES = [{}, {"trusted": []}, {"trusted": [], "is_loss": True}, {"servers": []}]


def story(rule="replica_divergence", version="2.15.3", **fields):
    lake = MadeUpLake()
    lake.capture(version=version)
    lake.incident(rule, **fields)
    reader = lake.reader()
    return read_explanation(reader, reader.rows("SELECT * FROM incidents")[0])


def screen(explanation):
    with redirect_stdout(io.StringIO()) as out:
        show(*explanation_lines(explanation))
    return re.sub(r"\x1b\[[\d;]*m", "", out.getvalue()).splitlines()


def every_advice(**names):
    incident = {"incident_id": "abc", "stream": "S", "consumer": "C", "servers": ["n2"], "trusted": ["n1"]} | names
    return [advise(incident | {"rule": rule, "is_loss": False} | case, []) for rule in rules() for case in CASES]


def test_every_rule_has_a_repair_in_every_case():
    assert all(advice.repair for advice in every_advice())


@settings(max_examples=30)
@given(st.text(st.characters(exclude_characters="\0", codec="utf-8")).filter(lambda name: name[-1:] != "\n"))
@example(NAMES[0])
@example(NAMES[1])
@example("%s\\n\t100%")
def test_an_argument_is_one_visible_word_that_the_shell_reads_as_the_name(name):
    word = as_argument(name)
    assert word.isprintable()
    read = subprocess.run(["sh", "-c", f"printf '[%s]' {word}"], capture_output=True, check=True).stdout.decode()
    assert read == ("[NAME]" if looks_like_an_option(name) else f"[{name}]")


@pytest.mark.parametrize("name", NAMES, ids=["line breaks", "quotes"])
@pytest.mark.parametrize("prefix", ["", "KV_"])
def test_no_name_acts_as_shell_even_if_the_sentences_are_pasted_too(name, prefix):
    every = every_advice(stream=prefix + name, consumer=name, servers=[name], trusted=[name])
    lines = {line for advice in every for line in (advice.trust or "", *advice.repair, *advice.dangers)}
    assert all(line.isprintable() for line in lines)
    # No program is within reach: these stand in for them, and one leaves a trace.
    stand_ins = "PATH=; touch() { : > pwned; }; nats() { :; }; jq() { :; }; sleep() { :; }; "
    for line in sorted(line for line in lines if "pwned" in line):
        pasted = stand_ins + line.removeprefix("$ ")
        subprocess.run(["sh", "-c", pasted], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        assert not Path("pwned").exists(), line


def test_no_command_has_a_comment():
    assert [step for advice in every_advice() for step in commands(advice.repair) if "#" in step] == []


@pytest.mark.parametrize("name", NAMES, ids=["line breaks", "quotes"])
def test_a_narrow_terminal_and_the_dashboard_show_the_commands_whole_and_no_others(name, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    explanation = story(account=name, stream=name, servers=[name], trusted=[name + "2"])
    wanted = commands(explanation.advice.repair)
    assert [line[4:] for line in screen(explanation) if line.startswith("  $ ")] == wanted

    page = str(environment("acklake.dashboard").get_template("blocks.html").module.advice(explanation.advice, name))
    assert [html.unescape(text) for text in re.findall(r"<pre>([^<]*)</pre>", page)] == wanted


def test_a_line_break_in_a_name_starts_no_line_of_the_screen():
    name = NAMES[0]
    lines = screen(story(account=name, stream=name, servers=[name], trusted=[name + "2"]))
    assert [line for line in lines if line.strip().startswith(("$ touch", "touch"))] == []


@pytest.mark.parametrize("name", ["--force", "@arguments"])
def test_a_name_that_the_cli_would_obey_is_left_to_the_reader(name):
    repair = story("source_gap", stream=name).advice.repair
    assert commands(repair) == ["nats stream info NAME"]
    assert repair[-1].startswith(f"NAME stands for {name}, ")


def test_it_says_that_the_stream_has_a_single_copy_before_it_scales_down():
    repair = story().advice.repair
    warned = next(place for place, step in enumerate(repair) if "the stream has a single copy" in step)
    assert warned < next(place for place, step in enumerate(repair) if "stream edit" in step)


@pytest.mark.parametrize(
    ("version", "verb"), [("2.15.0", "evacuate"), ("2.14.5", "peer-remove"), (None, "peer-remove")]
)
def test_a_peer_is_replaced_by_a_command_that_the_servers_know(version, verb):
    assert commands(story("replica_stalled", version).advice.repair) == [f"nats stream cluster {verb} ORDERS SERVER"]
