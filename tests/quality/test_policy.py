"""Which suite judges what, and what a failure names."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from acklake.model.catalogue import Family, rules
from acklake.quality.suites import digest, load_expectations
from acklake.settings import Settings
from acklake.status.headline import remarks
from acklake.status.verdict import read_verdict
from tests.quality.support import JudgedLake, expect, write_suite
from tests.support.command import run_command
from tests.support.made_up import HOSTILE

NEW = "a_rule_to_come"
RELEASED_QUERY = "SELECT * FROM {batch} WHERE severity = 'critical' AND rule IN ('sequence_regression', 'acked_loss')"
RELEASED_LOSS = {"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": RELEASED_QUERY}}


@pytest.fixture
def new_rule(monkeypatch):
    monkeypatch.setitem(rules(), NEW, replace(rules()["acked_loss"], name=NEW))


@pytest.fixture
def lake():
    lake = JudgedLake()
    lake.capture(streams={"ORDERS": 1200, "QUIET": 3})
    return lake


def test_every_rule_is_judged_by_its_familys_suite_at_its_severity(lake, new_rule):
    made = [lake.incident(name, severity=severity) for name in rules() for severity in ("critical", "warning")]
    lake.run()
    expected = [(row["incident_id"], rules()[row["rule"]].family, row["severity"]) for row in made]
    assert lake.failures("incident_id", "suite", "verdict") == expected


def test_a_new_rule_has_the_next_run_validate_again(monkeypatch):
    before = digest(load_expectations(None))
    monkeypatch.setitem(rules(), "acked_loss", replace(rules()["acked_loss"], family=Family.EXPOSURE))
    assert digest(load_expectations(None)) != before


@pytest.mark.parametrize(
    ("expectations", "meta", "counted"),
    [
        ([expect("values_to_not_be_in_set", column="rule", value_set=["acked_loss"])], {}, ["acked_loss", NEW]),
        (
            [expect("values_to_not_be_in_set", column="rule", value_set=["acked_loss"])],
            {"ignore": [NEW]},
            ["acked_loss"],
        ),
        ([expect("values_to_not_be_in_set", "info", column="rule", value_set=[NEW])], {}, []),
        ([], {}, []),
    ],
    ids=["left out", "ignored", "named", "empty"],
)
def test_a_replaced_suite_drops_a_later_rule_only_by_saying_so(lake, new_rule, expectations, meta, counted):
    names = {lake.incident(name)["incident_id"]: name for name in ("acked_loss", "stream_vanished", NEW)}
    write_suite("loss", *expectations, **meta)
    lake.run()
    assert [(names[key], verdict) for key, verdict in lake.failures("incident_id", "verdict")] == [
        (name, "critical") for name in counted
    ]


def test_a_copy_of_a_released_suite_still_judges_and_hides_no_later_rule(spark, lake, new_rule):
    old, new = lake.incident("acked_loss"), lake.incident(NEW)
    write_suite("loss", RELEASED_LOSS)
    lake.run(spark=spark)
    assert lake.failures("incident_id", "suite") == [(old["incident_id"], "loss"), (new["incident_id"], "other_rules")]


def test_the_labels_that_alerts_are_known_by_stay(lake):
    lake.capture("dark", silent=("n1", "n2", "n3"))
    lake.run()
    assert lake.failures("suite", "expectation", "cluster", "verdict") == [
        ("coverage", "Each cluster was seen in its newest capture", "dark", "unknown")
    ]


def test_a_failure_names_each_clusters_own_streams_however_many(lake):
    lake.capture("edge", streams={f"S{number:03}": 5000 for number in range(300)})
    lake.capture("calm", streams={"ORDERS": 1})
    write_suite(
        "mine", expect("values_to_be_between", column="messages_at_risk_bound", max_value=1000), table="stream_health"
    )
    lake.run(only="mine")
    named = {cluster: [row["stream"] for row in streams] for cluster, streams in lake.failures("cluster", "streams")}
    assert named == {"prod": ["ORDERS"], "edge": [f"S{number:03}" for number in range(300)]}
    edge, prod = remarks(read_verdict(lake.reader(), Settings()))
    assert "mine fails for edge / APP / S000, edge / APP / S001, edge / APP / S002 and 297 more: " in edge
    assert "mine fails for prod / APP / ORDERS: " in prod


def test_pandas_gives_the_verdicts_that_spark_gives(spark, lake, monkeypatch):
    orders, quiet = lake.rows["stream_health"]
    orders |= {"leader": "n1", "budget_messages": 2000, "compared": True}
    not_n2 = {"type": "comparison", "column": {"name": "leader"}, "operator": "!=", "parameter": "n2"}
    at_risk = {"column": "messages_at_risk_bound", "min_value": 10}
    write_suite(
        "mine",
        expect("values_to_be_between", **at_risk),
        expect("values_to_be_between", **at_risk, row_condition=not_n2),
        expect(
            "values_to_be_between",
            **at_risk,
            row_condition='col("leader")!="n2"',
            condition_parser="great_expectations",
        ),
        expect("values_to_be_between", **at_risk, row_condition="stream LIKE 'Q%'", condition_parser="spark"),
        expect("pair_values_a_to_be_greater_than_b", column_A="budget_messages", column_B="messages_at_risk_bound"),
        expect("values_to_be_in_set", column="compared", value_set=[True]),
        expect("values_to_not_be_null", column="budget_messages"),
        expect("values_to_be_between", column="observed_at", min_value="2020-01-01T00:00:00"),
        expect("values_to_match_regex", column="stream", regex=r"^\p{Upper}{6}$"),
        expect("values_to_be_of_type", column="messages_at_risk_bound", type_="LongType"),
        expect("max_to_be_between", column="write_rate", max_value=1),
        table="stream_health",
    )

    def verdicts():
        rows = lake.run(spark=spark, only="mine")
        return [(row["verdict"], [each["stream"] for each in row["streams"] or ()]) for row in rows]

    on_pandas = verdicts()
    monkeypatch.setattr("acklake.quality.validate.in_memory", lambda _: None)
    fails, holds = ("critical", [quiet["stream"]]), ("ok", [])
    assert on_pandas == verdicts()
    assert on_pandas == [fails, holds, holds, fails, holds, holds, fails, holds, fails, holds, ("critical", [])]


def test_data_docs_show_the_stored_results_with_sample_rows_as_text(tmp_path):
    lake = JudgedLake()
    capture = lake.capture(streams={HOSTILE: 7})
    lake.incident("acked_loss", stream=HOSTILE)
    write_suite("mine", expect("distinct_values_to_be_in_set", column="stream", value_set=["A"]), table="stream_health")
    stored = {row["expectation"]: row for row in lake.run(capture)}
    assert json.loads(stored["No messages are lost"]["result"])["unexpected_rows"][0]["stream"] == HOSTILE

    run_command("report", "--lake", lake.write(tmp_path / "lake"), "--suites", "suites", "--data-docs", "site")

    pages = {page.parts[2]: page.read_text() for page in Path("site/validations").rglob("*.html")}
    assert "account: APP · stream: &lt;img src=x" in pages["loss"]
    assert "&lt;img src=x" in pages["mine"]
    assert "server_states: no key is repeated" in pages["contracts_server_states"]
    assert not any("<img src=x" in page or "logo-long.png?" in page for page in pages.values())
