"""What the dashboard's map makes of the ranges that were read."""

from acklake.dashboard.range_map import RANGES, range_map
from acklake.status.scope import Scope
from tests.support.made_up import MadeUpLake, ago


def test_it_shows_the_latest_reading_of_each_range_and_every_rollback():
    lake, stream = MadeUpLake(), {"cluster": "prod", "account": "APP", "stream": "ORDERS"}
    earlier, later = ago(minutes=10), ago(minutes=5)

    def read(at, source, low, high, **copies):
        for server, (state, digest) in copies.items():
            where = {"capture_id": str(at), "observed_at": at, "day": at.date(), "source": source, "server": server}
            found = {"from_seq": low, "to_seq": high, "messages": high - low + 1, "state": state, "digest": digest}
            lake.rows["replica_contents"].append(stream | where | found)

    same, other, none = ("held", "a"), ("held", "b"), ("lacking", None)
    read(earlier, "scrub", 3, 4, n1=same, n2=none, n3=same)  # repaired since
    read(earlier, "anchor", 5, 9, n1=("replaced", None))
    read(later, "scrub", 1, 9, n1=same, n2=same, n3=other)
    read(later, "scrub", 10, 10, n1=none, n2=same, n3=same)

    rows = Scope(ago(days=1), ago(seconds=0)).query(RANGES, account_id=None, **stream).rows(lake.reader())

    assert [(row["server"], row["from_seq"], row["kind"]) for row in rows] == [
        ("n1", 1, "holds"),
        ("n1", 5, "rolled back"),
        ("n1", 10, "lacks"),
        ("n2", 1, "holds"),
        ("n2", 10, "holds"),
        ("n3", 1, "has differently"),
        ("n3", 10, "holds"),
    ]
    assert range_map(rows).data["values"][-1]["kind"] == "lacks"  # drawn last, on top
