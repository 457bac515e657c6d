"""Stand-ins for servers that hold more replicas than one machine can. Their replies are a real one, multiplied."""

import asyncio
import json
import re
import textwrap
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg

from tests.support.nats_cluster import APP_LOGIN, NatsCluster

Json = dict[str, Any]
COPIES = 3
# A server builds its whole reply before it sends a byte. An idle 2.15.3 takes about half of this.
BUILD_S_PER_REPLICA = 25e-6
_IN_A_URL = {"consumers": "consumer", "acc": "account"}
_LIST = "the list goes here"


@dataclass(frozen=True)
class Template:
    jsz: Json
    varz: Json


def real_template(folder: Path) -> Template:
    """What n1 of a real cluster says of one stream with one consumer."""

    async def acknowledge(connection: Client) -> None:
        subscription = await connection.jetstream().pull_subscribe_bind("worker", "TEMPLATE")
        await (await subscription.fetch())[0].ack_sync()

    with NatsCluster(folder) as cluster:
        cluster.create_stream("TEMPLATE")
        cluster.create_consumer("TEMPLATE", "worker")
        cluster.publish("template.new")
        cluster.run(acknowledge)
        cluster.wait_until_level("TEMPLATE")
        return Template(*(cluster.monitor("n1", each) for each in ("jsz?consumers=true&config=true&raft=true", "varz")))


@dataclass
class StandIns:
    """Each stream has three replicas, and one consumer with three."""

    template: Template
    streams: int
    streams_per_account: int
    servers: int

    def __post_init__(self) -> None:
        self.names = [f"n{number + 1}" for number in range(self.servers)]
        self.ids = {name: f"{self.template.jsz['server_id'][:-4]}{name.upper():X>4}" for name in self.names}
        self.held: dict[str, dict[str, list[int]]] = {name: {} for name in self.names}  # by server and account
        for number in range(self.streams):
            for host in self._hosts(number):
                self.held[host].setdefault(f"TEAM{number // self.streams_per_account}", []).append(number)

    def varz(self, server: str) -> Json:
        return self.template.varz | {"server_id": self.ids[server], "server_name": server}

    def jsz(self, server: str, options: Mapping[str, Any], indent: int | None) -> Iterator[str]:
        """`options` are named as the system account names them."""
        real, held = self.template.jsz, self.held[server]
        lists_streams = options.get("streams") or options.get("consumer")
        accounts = sorted(held)[int(options.get("offset", 0)) :][: int(options.get("limit", 1024))]
        if only := options.get("account"):
            accounts = [only] if only in held else []
        elif not (lists_streams or options.get("accounts")):
            accounts = []
        peers = [{"name": name, "current": True} for name in self.names if name != server]
        meta = real["meta_cluster"] | {"leader": "n1", "replicas": peers, "cluster_size": self.servers}
        totals = dict.fromkeys(("streams", "consumers"), sum(map(len, held.values())))
        head = real | totals | dict.fromkeys(("accounts", "total"), len(held)) | {"meta_cluster": meta}
        head |= {"server_id": self.ids[server], "now": datetime.now(UTC).isoformat(), "account_details": [_LIST]}
        listed = sum(len(held[account]) for account in accounts) if lists_streams else 0
        time.sleep(listed * (2 if options.get("consumer") else 1) * BUILD_S_PER_REPLICA)
        pattern = self._pattern(options, indent)
        opening, closing = _text(head, indent, 0).split(f'"{_LIST}"')
        yield opening
        for place, account in enumerate(accounts):
            fields = real["account_details"][0] | {"name": account, "id": account, "stream_detail": [_LIST]}
            before, after = _text(fields, indent, 2).split(f'"{_LIST}"')
            yield "," * bool(place) + before
            for row, number in enumerate(held[account] if lists_streams else ()):
                yield "," * bool(row) + self._stream(pattern, server, number)
            yield after
        yield closing

    def _hosts(self, number: int) -> list[str]:
        return [self.names[(number + copy) % self.servers] for copy in range(COPIES)]

    def _pattern(self, options: Mapping[str, Any], indent: int | None) -> tuple[str, int]:
        """A format for `_stream`, and how many scattered numbers it takes. Without them a reply shrinks too well."""
        left_out = {
            *(() if options.get("consumer") else ("consumer_detail", "consumer_raft_groups")),
            *(() if options.get("config") else ("config",)),
            *(() if options.get("raft") else ("stream_raft_group", "consumer_raft_groups")),
        }
        real = json.dumps(self.template.jsz["account_details"][0]["stream_detail"][0])
        stream = json.loads(real, object_hook=lambda each: {key: each[key] for key in each if key not in left_out})
        text, noise = _text(stream, indent, 4).replace("{", "{{").replace("}", "}}"), count(2)
        for old, new in (
            ("(?i)TEMPLATE", "S{number}"),
            (r"S-R3F-\w+", "S-R3F-{0:08x}"),
            (r"C-R3F-\w+", "C-R3F-{1:08x}"),
            (r'("leader": ?")n\d', r"\1{leader}"),
            (r'("name": ?")n2', r"\1{peers[0]}"),
            (r'("name": ?")n3', r"\1{peers[1]}"),
            (r'("(?:messages|bytes|last_seq|consumer_seq|stream_seq)": ?)\d+', r"\1{last_seq}"),
        ):
            text = re.sub(old, new, text)
        text = re.sub(r'(\.)\d+(?=Z")|("active": ?)[1-9]\d*', lambda m: f"{m[1] or m[2]}{{{next(noise)}}}", text)
        return text, next(noise)

    def _stream(self, pattern: tuple[str, int], server: str, number: int) -> str:
        hosts, (text, numbers) = self._hosts(number), pattern
        groups = (number * 2_654_435_761 % 2**32, number * 2_246_822_519 % 2**32)
        noise = [hash((number, place)) % 10**9 for place in range(numbers - len(groups))]
        peers = [host for host in hosts if host != server]
        return text.format(*groups, *noise, number=number, leader=hosts[0], peers=peers, last_seq=1 + groups[0] % 10**6)


def _text(value: Json, indent: int | None, depth: int) -> str:
    if indent is None:
        return json.dumps(value, separators=(",", ":"))
    return "\n" + textwrap.indent(json.dumps(value, indent=indent), " " * indent * depth)


@contextmanager
def monitoring_ports(fleet: StandIns) -> Iterator[list[str]]:
    """The arguments with which acklake reaches them."""

    class Handler(BaseHTTPRequestHandler):
        wbufsize = 2**18

        def do_GET(self) -> None:
            name, url = names[self.server], urlsplit(self.path)
            options = {_IN_A_URL.get(key, key): value for key, value in parse_qsl(url.query) if value != "false"}
            with suppress(ConnectionError):
                self.send_response(200)
                self.end_headers()
                for piece in fleet.jsz(name, options, 2) if url.path == "/jsz" else [json.dumps(fleet.varz(name))]:
                    self.wfile.write(piece.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ExitStack() as stack:
        servers = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) for _ in fleet.names]
        names: dict[object, str] = dict(zip(servers, fleet.names, strict=True))
        for server in servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield [f"http://127.0.0.1:{server.server_port}" for server in servers]


@contextmanager
def system_account(fleet: StandIns, folder: Path) -> Iterator[list[str]]:
    """Responders in a plain account of a real server, whose `max_pending` is the default.

    Unlike servers they are held to `max_payload`, so that is raised.
    """

    def reply(name: str, request: Msg) -> bytes:
        sender = json.dumps({"name": name, "id": fleet.ids[name], "ver": fleet.template.varz["version"]})
        is_jsz, packer = request.subject.endswith("JSZ"), zlib.compressobj(wbits=31)
        body = fleet.jsz(name, json.loads(request.data), None) if is_jsz else [json.dumps(fleet.varz(name))]
        packed = bytearray(packer.compress(f'{{"server":{sender},"data":'.encode()))
        for piece in body:
            packed += packer.compress(piece.encode())
        return bytes(packed + packer.compress(b"}") + packer.flush())

    async def answer(client: Client, name: str, request: Msg) -> None:
        if json.loads(request.data).get("server_name", name) == name:
            await client.publish(request.reply, await asyncio.to_thread(reply, name, request))

    async def respond(url: str) -> None:
        clients = [await nats.connect(url, **APP_LOGIN) for _ in fleet.names]
        for client, name in zip(clients, fleet.names, strict=True):
            await client.subscribe("$SYS.REQ.SERVER.PING.*", cb=partial(answer, client, name))
            await client.flush()
        is_ready.set()
        await asyncio.to_thread(is_over.wait)
        for client in clients:
            await client.close()

    is_ready, is_over = threading.Event(), threading.Event()
    with NatsCluster(folder, 1, config="max_payload: 64MB") as front:
        fleet.ids["n1"] = front.monitor("n1", "varz")["server_id"]  # acklake waits for the server that it reached
        thread = threading.Thread(target=asyncio.run, args=(respond(front.client_url("n1")),))
        thread.start()
        try:
            is_ready.wait(30)
            yield [front.client_url("n1"), "--user", APP_LOGIN["user"], "--password", APP_LOGIN["password"]]
        finally:
            is_over.set()
            thread.join()
