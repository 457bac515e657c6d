"""What a shorter sync interval would change."""

import pytest

from acklake.dashboard.exposure import by_interval, seconds_of
from acklake.status.figures.exposure import read_exposure
from acklake.status.scope import Scope, asking
from tests.support.made_up import MadeUpLake, ago


@pytest.mark.parametrize(
    ("interval_s", "health", "persist_mode", "with_10s", "with_always"),
    [
        pytest.param(120, {}, None, 100, 0, id="the interval sets its window"),
        pytest.param(120, {}, "async", 100, 1200, id="it persists later"),
        pytest.param(120, {"fsync_window_s": 300}, None, 1200, 1200, id="its Raft log ignores the setting"),
        pytest.param(None, {"fsync_window_s": 60}, None, 1200, 1200, id="its version has no such setting"),
        pytest.param(120, {"fsync_window_s": None}, None, 1200, 1200, id="memory"),
        pytest.param(120, {"messages_at_risk_bound": 40}, None, 40, 0, id="never above the bound"),
        pytest.param(120, {"write_rate": None}, None, None, 0, id="the rate is not known"),
    ],
)
def test_it_gains_only_where_it_helps(interval_s, health, persist_mode, with_10s, with_always):
    lake = MadeUpLake()
    lake.capture()
    (stream,) = lake.rows["stream_health"]
    stream |= health
    lake.rows["server_states"][0]["sync_interval_s"] = interval_s
    lake.rows["replica_sequences"].append(stream | {"server": "n1", "persist_mode": persist_mode})
    ask = asking(lake.reader())
    rows = ask(by_interval(read_exposure(ask, Scope(ago(days=1), ago(seconds=0))), [10, 0]))
    assert [row["at_risk"] for row in rows] == [with_10s, with_always]


def test_an_interval_is_typed_as_in_a_servers_configuration():
    typed = ("2s", " 2 S", "2", "500ms", "1m30s", "Always", "0s", "soon", "", "999d")
    assert list(map(seconds_of, typed)) == [2, 2, 2, 0.5, 90, 0, None, None, None, None]


def test_it_is_as_of_the_last_of_the_chosen_dates():
    lake = MadeUpLake()
    for days, at_risk in ((9, 900), (4, 400)):
        lake.capture(at=ago(days=days), streams={"ORDERS": at_risk})
    then, now = (read_exposure(asking(lake.reader()), Scope(ago(days=20), ago(days=days))) for days in (5, 0))
    assert (then.at_risk, now.at_risk) == (900, 400)
    assert f"at {ago(days=4):%Y-%m-%d}" in now.tile.label
