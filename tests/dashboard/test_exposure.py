"""What a shorter sync interval would change."""

import pytest

from acklake.dashboard.exposure import _by_interval
from acklake.status.scope import Scope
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
    rows = _by_interval(Scope(ago(days=1), ago(seconds=0))).rows(lake.reader())
    at_risk = {row["name"]: row["at_risk"] for row in rows}
    assert (at_risk["10s"], at_risk["always"]) == (with_10s, with_always)
