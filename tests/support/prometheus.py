"""A small stand-in for Prometheus' HTTP API, and the series that exporters give for a cluster's story."""

import gzip
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.command import run_command

START = datetime(2026, 3, 2, tzinfo=UTC)
SERVERS = ("n1", "n2", "n3")


def at(seconds):
    return START + timedelta(seconds=seconds)


@dataclass
class Copy:
    last: int
    first: int = 1
    holes: int = 0
    leader: str = "n1"
    group: str = "S-R3F-first"
    floor: int | None = None  # of its consumer


@dataclass
class Reply:
    streams: dict
    started: float = -86400
    meta_leader: str = "n1"


def scraped(story, seconds=1800, *, servers=SERVERS, every=15, shift=0, flavour=None, **options):
    """The samples by series. `story(server, second)` gives a Reply, or None while the server is down."""
    series = defaultdict(list)
    for number, server in enumerate(servers):
        for second in range(1 + shift + number * every // len(servers), seconds, every):
            if reply := story(server, second):
                for name, labels, value in (flavour or exporter)(server, reply, **options):
                    labels = {"__name__": name, "job": "nats", "instance": f"{server}:7777"} | labels
                    key = tuple(sorted((name, text) for name, text in labels.items() if text))
                    series[key].append((at(second).timestamp(), value))
    return series


def exporter(server, reply, *, cluster="east", prefix=None, varz=True, groups=True, added=None):
    process = {"server_id": "http://localhost:8222"} | (added or {})
    own = {"server_name": server, "meta_leader": reply.meta_leader if cluster else ""}
    own |= {"is_meta_leader": str(not cluster or reply.meta_leader == server).lower()}
    own |= process | ({"exported_cluster" if "cluster" in process else "cluster": cluster} if cluster else {})
    if varz:
        yield f"{prefix or 'gnatsd'}_varz_start", process, at(reply.started).timestamp() * 1000
        yield f"{prefix or 'gnatsd'}_varz_version", process | {"value": "2.12.1"}, 1
        yield f"{prefix or 'gnatsd'}_varz_jetstream_config_sync_interval", process, 120e9
    yield f"{prefix or 'jetstream'}_server_total_streams", own, len(reply.streams)
    for name, copy in reply.streams.items():
        labels = own | {"account": "APP", "account_name": "APP", "account_id": "APP", "stream_name": name}
        labels |= {"stream_leader": copy.leader, "stream_raft_group": copy.group if groups else ""}
        yield from _figures(prefix or "jetstream", labels, copy)


def surveyor(server, reply, *, leaders_only=False, added=None):
    """As version 0.9.11 names them."""
    process = {"server_name": server, "server_id": f"ID{server}{reply.started}", "instance": "surveyor:7777"}
    process |= added or {}
    yield "nats_core_info", process | {"server_cluster": "east", "server_version": "2.12.1"}, 1
    yield "nats_core_jetstream_server_total_streams", process | {"cluster_name": "east"}, len(reply.streams)
    yield "nats_core_start_time", process | {"server_cluster": "east"}, at(reply.started).timestamp() * 1e9
    for name, copy in reply.streams.items():
        labels = {"account": "APP", "account_name": "APP", "cluster_name": "east", "stream": name}
        if copy.leader == server or not leaders_only:
            yield from _figures(
                "nats", process | labels | {"raft_group": copy.group, "stream_leader": copy.leader}, copy
            )


def _figures(prefix, labels, copy):
    messages = copy.last - copy.first + 1 - copy.holes
    figures = {"first_seq": copy.first, "last_seq": copy.last, "total_messages": messages, "total_bytes": 50 * messages}
    yield from ((f"{prefix}_stream_{name}", labels, value) for name, value in figures.items())
    if copy.floor is not None:
        labels = labels | {"consumer_name": "worker", "consumer_leader": copy.leader}
        for name in ("delivered_stream", "delivered_consumer", "ack_floor_stream", "ack_floor_consumer"):
            yield f"{prefix}_consumer_{name}_seq", labels, copy.floor


@dataclass
class FakePrometheus:
    series: dict
    url: str = ""
    most_samples: int = 10**9
    instead: object = None  # given a request's number, it may return a status, a body and headers
    requests: list = field(default_factory=list)  # the headers and parameters of each

    def answer(self, path, query):
        if path == "/api/v1/label/__name__/values":
            return 200, {"status": "success", "data": sorted({dict(key)["__name__"] for key in self.series})}
        if path != "/api/v1/query":
            return 404, b"404 page not found"
        name, matchers, length = re.fullmatch(r"(\w+)\{(.*)\}\[(\d+)ms\]", query["query"]).groups()
        wanted = {("__name__", name), *re.findall(r'(\w+)="([^"]*)"', matchers)}
        end = round(float(query["time"]) * 1000)
        result = [
            {"metric": dict(key), "values": values}
            for key, samples in self.series.items()
            if wanted <= set(key)
            if (values := [[time, str(value)] for time, value in samples if end - int(length) <= time * 1000 <= end])
        ]
        if sum(len(each["values"]) for each in result) > self.most_samples:
            error = "query processing would load too many samples into memory in query execution"
            return 422, {"status": "error", "errorType": "execution", "error": error}
        return 200, {"status": "success", "data": {"resultType": "matrix", "result": result}}

    def backfill(self, *flags, since=0, until=3600, lake="lake", code=0):
        times = ("--since", at(since).isoformat(), "--until", at(until).isoformat())
        return run_command("backfill", self.url, *times, "--lake", lake, *flags, code=code)


@contextmanager
def serving(*scrapes, tls=None, **options):
    fake = FakePrometheus({key: samples for series in scrapes for key, samples in series.items()}, **options)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = urlsplit(self.path)
            fake.requests.append((dict(self.headers), query := dict(parse_qsl(parts.query))))
            status, body, *headers = (fake.instead and fake.instead(len(fake.requests))) or fake.answer(
                parts.path, query
            )
            self.send_response(status)
            for name, value in [*headers, ("Content-Encoding", "gzip")]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(gzip.compress(body if isinstance(body, bytes) else json.dumps(body).encode(), 1))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        fake.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield fake
        finally:
            server.shutdown()


def healthy(server, second):
    return Reply({"ORDERS": Copy(1000 + 10 * second)})


def power_cut(server, second, *, down_for=40, group="S-R3F-first", leader="n2"):
    """At second 700, with 8,000 acknowledged. The disks had 7,500, and new writes have covered that in 25 seconds."""
    back = 700 + down_for
    if second < 700:
        return Reply({"ORDERS": Copy(1000 + 10 * second, group=group, leader=leader)}, meta_leader=leader)
    if second < back:
        return None
    if second < back + 20:
        return Reply({"ORDERS": Copy(7500, leader="", group=group)}, back, meta_leader="")
    return Reply({"ORDERS": Copy(7500 + 20 * (second - back - 20), leader=leader, group=group)}, back, leader)


def damaged(server, second):
    """n3 comes back from a restart without 40 messages in the middle."""
    if server != "n3" or second < 700:
        return healthy(server, second)
    return Reply({"ORDERS": Copy(1000 + 10 * second, holes=40)}, 720) if second >= 720 else None
