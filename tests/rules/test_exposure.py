"""The fsync window, the messages at risk, budgets, and known bugs."""

import pytest

from acklake.lake.known_bugs import known_bugs
from acklake.settings import Budget
from acklake.text.quantities import release
from tests.support.judging import judge_captures
from tests.support.stories import held, story

ALWAYS = {"sync_always": True}
# 10 messages a second, captured every minute.
STEADY = [held(1, 10_000 + 600 * number) for number in range(5)]
WINDOWS = {
    "default": ({}, {}, 120),
    "10 s": ({"sync_interval": 10 * 10**9}, {}, 10),
    "always": (ALWAYS, {}, 0),
    "async overrides always": (ALWAYS, {"persist_mode": "async", "num_replicas": 1}, 120),
    "2.9 reports nothing": ({"version": "2.9.25", "sync_interval": None}, {}, 60),
    "the Raft log ignores always": (ALWAYS | {"version": "2.10.22"}, {}, 300),
    "one replica has no Raft log": (ALWAYS | {"version": "2.10.22"}, {"num_replicas": 1}, 0),
    "fixed in 2.10.23": (ALWAYS | {"version": "2.10.23"}, {}, 0),
    "memory": (ALWAYS, {"storage": "memory"}, None),
}
BUGS = {"2.9.10": 28, "2.11.11": 14, "2.12.0": 16, "2.12.12": 6, "2.14.2": 7, "2.14.5": 3}
BUGS |= {"2.14.6": 0, "2.15.0-RC.1": 0, "2.15.4": 0, "dev": 0}
BUDGETS = [
    Budget(cluster="tight*", stream="S", max_messages=1000),
    Budget(cluster="tight*", max_messages=10**9),
    Budget(cluster="roomy", account="A?P", max_messages=1200),
    Budget(cluster="short window", max_window_s=10),
    Budget(cluster="default", stream="OTHER", max_messages=0),
]


@pytest.fixture(scope="module")
def judged():
    stories = [
        story(name, *STEADY, step_s=60, server=server, **config) for name, (server, config, _) in WINDOWS.items()
    ]
    stories += [story(name, *STEADY, step_s=60) for name in ("tight (eu)", "roomy", "short window")]
    stories += [story(version, held(1, 1), server={"version": version}) for version in BUGS]
    stories.append(story("went back", *STEADY[:3], held(1, 9000), held(1, 12_000), step_s=60))
    stories.append(story("mixed", (held(1, 1, server=ALWAYS), held(1, 1), held(1, 1, server=ALWAYS))))
    captures = [capture for captures in stories for capture in captures]
    return judge_captures(captures, budgets=BUDGETS)


def at_risk(rows):
    return [(row["messages_at_risk_estimate"], row["messages_at_risk_bound"]) for row in rows.health]


@pytest.mark.parametrize("name", WINDOWS)
def test_window(judged, name):
    assert {row["fsync_window_s"] for row in judged[name].health} == {WINDOWS[name][2]}


def test_one_server_on_the_default_keeps_the_window_open(judged):
    assert judged["mixed"].health[0]["fsync_window_s"] == 120


def test_the_bound_is_all_messages_until_a_capture_is_a_window_old(judged):
    assert at_risk(judged["default"]) == [(None, 10_000), (1200, 10_600), (1200, 1200), (1200, 1200), (1200, 1200)]
    assert at_risk(judged["10 s"])[1] == (100, 600)


def test_the_bound_is_all_messages_after_a_stream_went_backwards(judged):
    assert at_risk(judged["went back"])[3:] == [(None, 9000), (6000, 12_000)]


def test_nothing_is_at_risk_with_always_and_everything_in_memory(judged):
    assert set(at_risk(judged["always"])) == {(0, 0)}
    assert judged["always"].findings == []
    assert at_risk(judged["memory"])[-1] == (12_400, 12_400)


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("default", [(number, "warning", None) for number in range(1, 6)]),
        ("tight (eu)", [(number, "critical", "S") for number in range(2, 6)]),
        ("roomy", []),
        ("short window", [(number, "critical", "S") for number in range(1, 6)]),
    ],
)
def test_exposure_is_one_warning_per_cluster_and_critical_only_over_a_budget(judged, name, findings):
    assert [(row["round"], row["severity"], row["stream"]) for row in judged[name].of("fsync_exposure")] == findings


@pytest.mark.parametrize("version", BUGS)
def test_a_fix_counts_in_its_own_minor_line_and_from_the_last_fix_on(judged, version):
    summaries = [row["summary"] for row in judged[version].of("known_bug")]
    assert [f"for {BUGS[version]} of the listed" in summary for summary in summaries] == [True] * bool(BUGS[version])
    assert all(summary.endswith("2.14.6 and later have all the listed fixes.") for summary in summaries)


@pytest.mark.parametrize(
    ("change", "has_it", "is_free"),
    [
        (6778, ["2.10.27", "2.11.1"], ["2.10.28", "2.11.2"]),
        (6882, ["2.10.29", "2.11.3"], ["2.11.4", "2.12.0"]),
        (7123, ["2.10.29", "2.11.6"], ["2.11.7", "2.12.0"]),
        (7458, ["2.12.0", "2.12.1"], ["2.11.17", "2.12.2"]),
    ],
)
def test_a_bug_is_in_the_releases_that_lack_its_fix(change, has_it, is_free):
    (bug,) = (bug for bug in known_bugs() if bug.change == change)
    assert [version for version in has_it + is_free if bug.affects(release(version))] == has_it


def test_an_estimate_that_is_not_known_does_not_pass_a_budget():
    def finding(**limit):
        return judge_captures(story("once", STEADY[0]), budgets=[Budget(**limit)])["once"].of("fsync_exposure")

    (unknown,) = finding(max_messages=1000)
    assert (unknown["severity"], unknown["certainty"]) == ("warning", "suspected")
    assert finding(max_messages=10_000) == [], "the whole stream fits"


def test_an_estimate_never_exceeds_the_bound():
    burst = story("burst", held(1, 100), held(1, 100), held(1, 5100), step_s=2)
    assert at_risk(judge_captures(burst)["burst"])[-1] == (5100, 5100)
