"""The advice as text. tests/system/test_repairs.py runs it on a cluster."""

import re
import subprocess
import tomllib
from importlib import resources
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from streamlit.testing.v1 import AppTest

from acklake.dashboard.incident import show_repair
from acklake.model.catalogue import rules
from acklake.status.advice import Origin, advise
from acklake.status.shell import as_argument, looks_like_an_option
from tests.support.explaining import explained, incident_of, screen
from tests.support.made_up import MadeUpLake
from tests.support.operator import commands

NAMES = ["n2\n$ touch pwned\ntouch pwned\x1b]0;t\x07[red]x[/red]", "n3';$(touch pwned)`touch pwned`\";touch pwned #<b>"]
CASES = [{}, {"trusted": []}, {"trusted": [], "is_loss": True}, {"servers": []}, {"is_loss": True}]
CASES += [{"consumer": None}, {"consumer": None, "is_loss": True}, {"stream": None, "consumer": None}]


def story(rule="replica_divergence", version="2.15.3", **fields):
    lake = MadeUpLake()
    lake.capture(version=version)
    lake.incident(rule, **fields)
    return explained(lake.reader(), rule)


def every_advice(**names):
    names = {"stream": "S", "consumer": "C", "servers": ["n2"], "trusted": ["n1"]} | names
    (name,), (good,) = names["servers"], names["trusted"]
    position = {"consumer": names["consumer"], "server": good, "leader": name, "deliver_policy": "all"}
    queue = {"server": name, "leader": name, "peers": [good], "retention": "workqueue"}
    scenes = [{}, {"origin": Origin(name)}, {"replicas": [queue]}]
    scenes.append({"positions": [position], "servers": [{"version": "2.15.3"}]})
    return [
        advise(incident_of(names | {"rule": rule} | case), **scene)
        for rule in rules()
        for case in CASES
        for scene in scenes
    ]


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

    def script(show, advice, heading):
        show(advice, heading)

    page = AppTest.from_function(script, args=(show_repair, explanation.advice, name), default_timeout=300).run()
    assert [code.value for code in page.code] == wanted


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


def test_every_plan_and_part_is_reached():
    texts = tomllib.loads(resources.files("acklake.status").joinpath("advice.toml").read_text())
    printed = "\n".join(step for advice in every_advice() for step in advice.repair)
    steps = [*(step for plan in texts["plans"].values() for step in plan["repair"]), *chain(*texts["parts"].values())]
    assert [step for step in steps if " " in step and max(re.split(r"\{\w+}", step), key=len) not in printed] == []


@pytest.mark.parametrize("rule", ["sequence_regression", "acked_loss", "unexplained_removal", "unverified_restart"])
def test_advice_to_send_again_warns_of_repeats(rule):
    advice = advise(incident_of({"rule": rule, "is_loss": True}))
    assert any(danger.startswith("A resend can repeat messages.") for danger in advice.dangers)


@pytest.mark.parametrize("trusted", [[], ["n1"]])
def test_no_loss_on_a_mirror_is_mended_by_publishing(trusted):
    for rule in rules():
        incident = incident_of({"rule": rule, "is_loss": True, "trusted": trusted})
        text = " ".join(advise(incident, origin=Origin("ORDERS")).repair)
        assert rule == "unverified_restart" or not re.search(r"(?i)(send|publish)[^.]* again|publishers", text), rule


def test_a_copy_that_kept_lost_messages_does_not_simply_replace_those_with_the_new_ones():
    advice = advise(incident_of({"rule": "sequence_regression", "is_loss": True, "trusted": ["n3"]}))
    assert "both versions were acknowledged" in advice.trust


@pytest.mark.parametrize(
    ("version", "policy", "command"),
    [("2.14.0", "all", "reset S C --sequence 40 "), ("2.12.9", "all", "seq = 40 "), ("2.15.3", "new", "seq = 40 ")],
)
def test_a_consumer_is_replayed_in_a_way_that_its_server_allows(version, policy, command):
    incident = incident_of({"rule": "consumer_skipped", "consumer": "C", "trusted": ["n1"], "from_seq": 40})
    positions = [{"consumer": "C", "server": "n1", "leader": "n2", "deliver_policy": policy}]
    move, rewind, *_ = commands(advise(incident, [], [{"version": version}], positions).repair)
    assert move.endswith("step-down S C --preferred n1")
    assert command in rewind


def test_consumers_that_a_damaged_replica_leads_are_moved_first_where_they_can_be():
    hosts = {"misled": ("n1", "n2"), "alone": ("n2",)}
    positions = [{"consumer": name, "server": host, "leader": "n2"} for name in hosts for host in hosts[name]]
    positions.append({"consumer": "sound", "server": "n1", "leader": "n1"})
    steps = commands(advise(incident_of({"servers": ["n2"], "trusted": ["n1"]}), positions=positions).repair)
    assert [step for step in steps if "consumer cluster" in step] == steps[:1]
    assert steps[0].endswith("step-down S misled --preferred n1")
