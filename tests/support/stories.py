"""Short ways to write down what a cluster looked like, round by round."""

from datetime import UTC, datetime, timedelta

from acklake.capture.snapshot import snapshot_capture
from acklake.model.snapshot import ServerRecord

START = datetime(2025, 1, 1, tzinfo=UTC)
NODES = ("n1", "n2", "n3")
SILENT = "silent"
NO_COPY = {"no_copy": True}
STATE = ("messages", "num_subjects", "bytes", "first_ts", "last_ts", "num_deleted")


def at(seconds):
    return START + timedelta(seconds=seconds)


def held(first, last, missing=0, **more):
    """A replica with these sequences, less `missing` in the middle. Message n was written at n milliseconds."""
    messages = last - first + 1 - missing if last else 0
    state = {"first_seq": first, "last_seq": last, "messages": messages, "num_deleted": missing, "bytes": messages * 50}
    state |= {"first_ts": at(first / 1000) if messages else None, "last_ts": at(last / 1000) if last else None}
    return {"state": state | {name: more.pop(name) for name in STATE if name in more}, **more}


def position(delivered, floor=None, *, deliveries=None, name="worker", **more):
    floor = delivered if floor is None else floor
    deliveries = delivered if deliveries is None else deliveries
    return {
        "name": name,
        "created": START,
        "delivered": {"stream_seq": delivered, "consumer_seq": deliveries},
        "ack_floor": {"stream_seq": floor, "consumer_seq": min(floor, deliveries)},
        "cluster": {"leader": "n1"},
        **more,
    }


def story(name, *rounds, step_s=300, server=None, **config):
    """Captures of the stream S. A round is what n1, n2 and n3 show, or one replica that all three show.

    Besides its counters a replica can say `restarted`, `starting`, `leader`, `peers`, `created`, `consumers`,
    `config`, `sources`, `others` (more streams) and `server` (settings). A round of one in a tuple is a lone server.
    """
    starts, captures = dict.fromkeys(NODES, -1000), []
    for number, round_ in enumerate(rounds, 1):
        replicas = round_ if isinstance(round_, tuple) else (round_,) * 3
        nodes, now, records = NODES[: len(replicas)], 1000 + number * step_s, []
        for node, replica in zip(nodes, replicas, strict=True):
            if replica == SILENT:
                records.append(ServerRecord(server=node, error="connection refused"))
                continue
            starts[node] = now - 1 if replica.get("restarted") else starts[node]
            shown = {"server": server or {}, **replica, "config": config | replica.get("config", {})}
            records.append(record(node, nodes, shown, now, starts[node]))
        captures.append(snapshot_capture(records, source="story", cluster=name, captured_at=at(now)))
    return captures


def record(node, nodes, replica, now, started):
    starting = replica.get("starting")
    peers = [{"name": peer, "current": True} for peer in replica.get("peers", nodes) if peer != node]
    stream = {
        "name": "S",
        "created": replica.get("created", START),
        "config": {"retention": "limits", "storage": "file", "num_replicas": len(nodes)} | replica["config"],
        "state": replica.get("state"),
        "cluster": {"leader": None if starting else replica.get("leader", "n1"), "replicas": peers},
        "stream_raft_group": replica.get("raft_group"),
        "consumer_detail": replica.get("consumers", []),
        "sources": replica.get("sources", []),
    }
    for peer in peers:
        peer["current"] = peer["name"] not in replica.get("not_current", ())
    streams = ([] if replica.get("no_copy") else [stream]) + replica.get("others", [])
    settings = {"version": "2.15.3", "sync_interval": 120 * 10**9} | replica.get("server", {})
    jsz = {"server_id": f"{node}-{started}", "now": at(now), "config": settings}
    jsz["account_details"] = [{"name": "APP", "stream_detail": streams}]
    if len(nodes) > 1:
        jsz["meta_cluster"] = {"leader": None if starting else "n1", "cluster_size": len(nodes)}
    return ServerRecord(server=node, version=settings["version"], started_at=at(started), jsz=jsz)
