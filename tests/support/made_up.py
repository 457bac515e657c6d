"""Lakes written row by row, without Spark."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from acklake.lake.head import Head, write_head
from acklake.lake.reader import Reader
from acklake.lake.schemas import schemas, table_key
from acklake.lake.storage.base import FolderStorage

SERVERS = ("n1", "n2", "n3")
HOSTILE = '<img src=x onerror="window.hacked=1"> **b** [l](http://x.invalid) \'; -- $start {{7*7}} <!channel> =1+1'
TYPES = {
    "string": pa.string(),
    "bigint": pa.int64(),
    "int": pa.int32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "array<string>": pa.list_(pa.string()),
}


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


class MadeUpLake:
    def __init__(self):
        self.rows = defaultdict(list)
        self._written = {}

    def capture(self, cluster="prod", at=None, *, live=True, silent=(), version="2.14.5", streams=None):
        """`streams` gives the messages at risk in each stream of the account APP."""
        at = at or ago(seconds=0)
        key = {"capture_id": f"c{len(self.rows['captures']):06}", "cluster": cluster}
        self.rows["captures"].append(key | {"kind": "snapshot", "captured_at": at, "live": live})
        key |= {"observed_at": at, "day": at.date()}
        for server in SERVERS:
            known = {} if server in silent else {"version": version, "product": "jetstream", "meta_size": 3}
            self.rows["server_states"].append(key | known | {"server": server, "answered": server not in silent})
        for stream, at_risk in ({"ORDERS": 1200} if streams is None else streams).items():
            figures = {"storage": "file", "fsync_window_s": 120, "write_rate": at_risk / 120, "last_seq": 1}
            figures |= {"messages_at_risk_bound": at_risk, "messages_at_risk_estimate": at_risk}
            self.rows["stream_health"].append(key | {"account": "APP", "stream": stream} | figures)
        return key["capture_id"]

    def incident(self, rule="replica_divergence", cluster="prod", **fields):
        """It opens at the cluster's newest capture. Change the row that is returned to let it go on."""
        capture = [row for row in self.rows["captures"] if row["cluster"] == cluster][-1]
        row = {
            "incident_id": f"{len(self.rows['incidents']) + 1:012x}",
            **{"rule": rule, "severity": "critical", "certainty": "proven", "is_loss": rule == "sequence_regression"},
            **{"cluster": cluster, "account": "APP", "stream": "ORDERS", "servers": ["n2"], "trusted": ["n1", "n3"]},
            **{"messages": 5, "summary": f"{fields.get('stream', 'ORDERS')} on n2 lacks messages that n1 holds."},
            **{"opened_at": capture["captured_at"], "last_seen_at": capture["captured_at"], "resolved_at": None},
            **{"is_lower_bound": False},
            **{"opened_by": capture["capture_id"], "shown_by": capture["capture_id"]},
            **fields,
        }
        self.rows["incidents"].append(row)
        return row

    def validate(self, *more, levels=None, at=None):
        """As the suites would: each open incident fails at its severity, or at what `levels` gives for its rule."""
        stamp = {"validation_id": f"v{len(self.rows['validations'])}", "validated_at": at or ago(seconds=0)}
        stamp |= {"scope": "clusters", "suite": "policy", "success": False}
        for position, level in enumerate(("critical", "warning")):
            failing = [
                row["incident_id"]
                for row in self.rows["incidents"]
                if not row["resolved_at"] and (levels or {}).get(row["rule"], row["severity"]) == level
            ]
            result = {"verdict": level, "incident_ids": failing} if failing else {"verdict": "ok", "success": True}
            self.rows["validations"].append(stamp | {"position": position, "expectation": f"No {level}"} | result)
        self.rows["validations"] += [stamp | row for row in more]
        return self

    def arrow(self, table):
        columns = [column for column in schemas()[table].columns if column.type in TYPES or column.name == "peers"]
        schema = pa.schema((column.name, TYPES.get(column.type, TYPES["array<string>"])) for column in columns)
        return pa.Table.from_pylist(self.rows[table], schema)

    def reader(self):
        return Reader(lambda table: self.arrow(table) if self.rows[table] else None)

    def write(self, folder):
        """As Delta tables under a head, which every reader of a lake accepts."""
        storage, versions = FolderStorage(folder), {}
        for table in [table for table, rows in self.rows.items() if rows]:
            uri, rows = storage.uri(table_key(table)), self.arrow(table)
            if self._written.get(uri) != rows:
                write_deltalake(uri, rows, mode="overwrite", partition_by=list(schemas()[table].partition_by))
                self._written[uri] = rows
            versions[table] = DeltaTable(uri).version()
        write_head(storage, Head(versions=versions, committed_at=ago(seconds=0)))
        return str(folder)


def crowded():
    """Four weeks of three clusters, which end with 5,000 streams and 300 open incidents."""
    lake, clusters = MadeUpLake(), ("prod-eu", "prod-us", "edge")
    for hour in range(28 * 24, 0, -1):
        for place, cluster in enumerate(clusters):
            at_risk = 9000 + 700 * (hour % 24) + 20 * (700 - hour) * place
            lake.capture(cluster, ago(hours=hour), silent=["n3"] * (hour % 50 == 0), streams={"ORDERS": at_risk})
            if hour % 37 == place:
                severity = "warning" if hour % 2 else "critical"
                lake.incident(cluster=cluster, severity=severity, resolved_at=ago(hours=hour - 0.5))
    for place, cluster in enumerate(clusters):
        names = [f"TENANT_{number:04}_ORDER_EVENTS" for number in range(place, 5000, 3)]
        lake.capture(cluster, streams={name: 90_000 // (rank + 3 + place) for rank, name in enumerate(names)})
        for number, name in enumerate(names[:100]):
            rule = ("replica_divergence", "replica_stalled", "sequence_regression", "no_leader")[number % 4]
            severity = "critical" if number % 2 == 0 else "warning"
            lake.incident(rule, cluster, stream=name, severity=severity, opened_at=ago(hours=number, minutes=1))
    return lake.validate()


def hostile():
    """Every name is other people's text."""
    lake = MadeUpLake()
    for minutes in (2, 1):
        capture = lake.capture(HOSTILE, ago(minutes=minutes), version=HOSTILE, streams={HOSTILE: 7})
        names = {"capture_id": capture, "cluster": HOSTILE, "account": "APP", "stream": HOSTILE, "server": HOSTILE}
        names |= {"day": ago(minutes=minutes).date(), "observed_at": ago(minutes=minutes)}
        lake.rows["replica_sequences"].append(names | {"first_seq": 1, "last_seq": 9 * minutes, "messages": 9})
        lake.rows["consumer_acks"].append(names | {"consumer": HOSTILE, "delivered_seq": 3, "ack_floor_seq": 2})
    lake.incident(cluster=HOSTILE, stream=HOSTILE, servers=[HOSTILE], trusted=[HOSTILE + "2"])
    run = {"capture_id": "run", "run_id": "run"}
    settings = {"nats_version": HOSTILE, "sync_interval": HOSTILE, "fault_kinds": [HOSTILE], "nodes": [HOSTILE]}
    lake.rows["fault_runs"].append(run | settings | {"test_name": HOSTILE, "reject_count": 0})
    lake.rows["run_verdicts"].append(run | {"valid": False, "lost_count": 1, "disagreements": [HOSTILE]})
    lake.rows["rejects"].append({"capture_id": "run", "source": HOSTILE, "reason": HOSTILE})
    return lake.validate({"suite": HOSTILE, "expectation": HOSTILE, "verdict": "unknown", "error": HOSTILE})
