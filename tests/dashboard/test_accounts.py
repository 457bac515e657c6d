"""An account is its id: two that share a name stay apart, and a rename changes nothing."""

from dataclasses import replace

import pytest

from acklake.status import queries
from acklake.status.figures.stream_history import REPLICAS, about
from acklake.status.labels import account_names
from acklake.status.scope import Scope
from tests.support.made_up import MadeUpLake, ago


@pytest.fixture
def lake():
    """The account A has no id in the first capture, and is renamed in the third. B is always called APP."""
    lake = MadeUpLake()
    for minutes, accounts in ((3, {None: "OLD"}), (2, {"A": "OLD", "B": "APP"}), (1, {"A": "APP", "B": "APP"})):
        key = {"capture_id": lake.capture(at=ago(minutes=minutes), streams={}), "cluster": "prod", "stream": "ORDERS"}
        key |= {"day": ago(minutes=minutes).date(), "observed_at": ago(minutes=minutes), "server": "n1"}
        for account_id, name in accounts.items():
            size = 7 if account_id == "B" else 100
            row = key | {"account": name, "account_id": account_id, "last_seq": size, "messages_at_risk_bound": size}
            lake.rows["replica_sequences"].append(row)
            lake.rows["stream_health"].append(row)
            if account_id:
                place = {"account": name, "account_id": account_id, "created": lake.rows["captures"][0]["captured_at"]}
                rule = "acked_loss" if minutes == 1 else "sequence_regression"
                lake.incident(rule, from_seq=1, to_seq=size, messages=size, is_loss=True, **place)
    return lake


@pytest.fixture
def scope():
    return Scope(ago(hours=1), ago(seconds=0))


def test_each_account_has_one_stream_with_its_own_rows(lake, scope):
    reader = lake.reader()
    streams = queries.streams(scope).rows(reader)
    assert account_names(streams) == {"A": "APP (A)", "B": "APP (B)"}
    drawn = [[row["last_seq"] for row in about(scope, each, REPLICAS).rows(reader)] for each in streams]
    assert drawn == [[100, 100], [7, 7]]
    assert [row["open_count"] for row in streams] == [2, 2]


def test_losses_are_counted_by_the_id(lake):
    query = "SELECT account_id, sum(proven_messages) FROM loss_by_day GROUP BY ALL ORDER BY ALL"
    assert lake.reader().result(query)[1] == [("A", 100), ("B", 7)]
    query = "SELECT DISTINCT account_id, account FROM incidents_by_version WHERE rule = 'acked_loss' ORDER BY ALL"
    assert lake.reader().result(query)[1] == [("A", "APP"), ("B", "APP")]


def test_a_filter_on_one_account_leaves_its_namesake_out(lake, scope):
    of_b = replace(scope, accounts=("B", "APP"))
    assert queries.exposure_over_time(of_b).rows(lake.reader())[0]["peak"] == 7
    assert {row["account_id"] for row in queries.incidents(of_b).rows(lake.reader())} == {"B"}
