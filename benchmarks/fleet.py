"""Synthetic captures of a busy three-node cluster, with faults where they are asked for."""

import gzip
import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake.raw import Capture

SERVERS = ("n1", "n2", "n3")
INTERVAL = timedelta(minutes=5)
CAPTURES_PER_DAY = 288
STREAMS_PER_ACCOUNT = 100
Json = dict[str, Any]


def _lose_older_messages(stream: Json, server: str, since: int) -> None:
    if server == "n2":
        stream["state"]["messages"] -= 7
        stream["state"]["num_deleted"] = 7


def _roll_back(stream: Json, server: str, since: int) -> None:
    stream["state"] |= {"last_seq": 50 + since, "messages": 50 + since, "last_ts": f"2026-01-02T00:01:{since:02}Z"}
    stream["consumer_detail"] = []


def _miscount(stream: Json, server: str, since: int) -> None:
    if server == "n3":
        stream["state"]["num_deleted"] = 3


def _run_ahead(stream: Json, server: str, since: int) -> None:
    for consumer in stream["consumer_detail"]:
        consumer["delivered"] = consumer["ack_floor"] = {"consumer_seq": 10**9, "stream_seq": 10**9}


# Each with the rule that must find it.
FAULTS: tuple[tuple[str, Callable[[Json, str, int], None]], ...] = (
    ("replica_divergence", _lose_older_messages),
    ("sequence_regression", _roll_back),
    ("impossible_state", _miscount),
    ("consumer_ahead_of_stream", _run_ahead),
)


@dataclass
class Fleet:
    streams: int
    consumers_each: int = 0
    start: datetime = field(default_factory=lambda: datetime.now(UTC))
    faults: int = 0
    faulty_from: int = 0  # the first capture that shows them

    @property
    def planted(self) -> dict[int, tuple[str, Callable[[Json, str, int], None]]]:
        """By the stream's number."""
        numbers = random.Random(self.streams).sample(range(self.streams), self.faults)
        return {number: FAULTS[place % len(FAULTS)] for place, number in enumerate(numbers)}

    def capture(self, number: int) -> Capture:
        time = self.start + number * INTERVAL
        lines = "".join(json.dumps(self._server(server, number, time)) + "\n" for server in SERVERS)
        packed = gzip.compress(lines.encode(), 6, mtime=0)
        return Capture("snapshot", "http", "fleet", time, files={SNAPSHOT_FILE: packed})

    def _server(self, server: str, capture: int, time: datetime) -> Json:
        streams = [self._stream(number, server, capture, time) for number in range(self.streams)]
        for number, (_, damage) in self.planted.items() if capture >= self.faulty_from else ():
            damage(streams[number], server, capture - self.faulty_from)
        accounts = [
            {"name": f"TEAM{first // STREAMS_PER_ACCOUNT}", "stream_detail": streams[first:][:STREAMS_PER_ACCOUNT]}
            for first in range(0, self.streams, STREAMS_PER_ACCOUNT)
        ]
        jsz: Json = {"server_id": server.upper(), "now": time.isoformat(), "config": {"sync_interval": 120 * 10**9}}
        jsz |= {"meta_cluster": _group(0, server, 0) | {"cluster_size": 3}, "account_details": accounts}
        record = {"server": server, "product": "jetstream", "version": "2.15.3", "partial": False}
        return record | {"started_at": "2026-01-01T00:00:00Z", "jsz": jsz}

    def _stream(self, number: int, server: str, capture: int, time: datetime) -> Json:
        """Each stream has its own rate, and each replica is read at its own moment."""
        noise = hash((number, capture, SERVERS.index(server))) % 1_000_000
        last_seq = 100_000 + capture * (100 + number * 37 % 5000) + noise % 20
        state: Json = {
            "messages": last_seq,
            "bytes": last_seq * (90 + number % 400),
            "first_seq": 1,
            "last_seq": last_seq,
        }
        written = time - timedelta(microseconds=hash((number, last_seq)) % 100_000)
        state |= {"first_ts": "2026-01-02T00:00:01Z", "last_ts": written.isoformat()}
        created = {"created": "2026-01-02T00:00:00Z", "cluster": _group(number, server, noise)}
        position = {"consumer_seq": last_seq - 30, "stream_seq": last_seq - 30}
        consumer = created | {"delivered": position, "ack_floor": position, "num_ack_pending": 0, "num_pending": 30}
        return created | {
            "name": f"S{number}",
            "config": {"retention": "limits", "storage": "file", "num_replicas": 3},
            "state": state | {"num_subjects": 1, "num_deleted": 0},
            "consumer_detail": [consumer | {"name": f"worker{place}"} for place in range(self.consumers_each)],
        }


def _group(number: int, server: str, noise: int) -> Json:
    leader = SERVERS[number % 3]
    peers = [
        {"name": peer, "current": leader in (server, peer), "active": noise * 997 if leader in (server, peer) else 0}
        for peer in SERVERS
        if peer != server
    ]
    return {"name": "fleet", "leader": leader, "raft_group": f"S-R3F-{number:08x}", "replicas": peers}
