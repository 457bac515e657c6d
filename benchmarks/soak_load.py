"""The soak's publishers and workers. They speak the wire protocol in batches, which leaves the CPU to the servers."""

import asyncio
import json
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from multiprocessing.sharedctypes import Synchronized
from typing import Any

from tests.support.nats_cluster import APP_LOGIN

TICK_S = 0.04
BUCKET = {"deny_delete": True, "allow_rollup_hdrs": True, "allow_direct": True, "discard": "new"}
STREAMS: dict[str, dict[str, Any]] = {
    "KV_latest": BUCKET | {"subjects": ["$KV.latest.>"], "max_msgs_per_subject": 1},
    "KV_history": BUCKET | {"subjects": ["$KV.history.>"], "max_msgs_per_subject": 5},
    "JOBS": {"retention": "workqueue"},
    "EVENTS": {"retention": "interest"},
    "ORDERS": {},
    "CAPPED": {"max_msgs": 5000},
    "COPY": {"mirror": {"name": "ORDERS"}},
}
# Each consumer's filter, its workers, and how many messages a worker asks for in a second.
CONSUMERS = {
    ("JOBS", "quick"): ("jobs.quick", 3, 400),
    ("JOBS", "slow"): ("jobs.slow", 1, 2),
    ("EVENTS", "billing"): ("", 3, 300),
    ("EVENTS", "slow"): ("events.slow", 1, 2),
    ("ORDERS", "reader"): ("orders.slow", 1, 50),
}
DELETE = b"NATS/1.0\r\nKV-Operation: DEL\r\n\r\n"
PURGE = b"NATS/1.0\r\nKV-Operation: PURGE\r\nNats-Rollup: sub\r\n\r\n"
_new_keys = count()


def _message(subject: str, headers: bytes = b"") -> bytes:
    if headers:
        return b"HPUB %b ack %d %d\r\n%b\r\n" % (subject.encode(), len(headers), len(headers), headers)
    return b"PUB %b ack 24\r\n%024d\r\n" % (subject.encode(), 0)


def _to_bucket(bucket: str) -> bytes:
    """Most writes go to 500 hot keys. One in 200 is of a key that is never written again."""
    dice = random.random()
    key = f"cold.{next(_new_keys)}" if dice < 0.005 else f"hot.{random.randrange(500)}"
    return _message(f"$KV.{bucket}.{key}", PURGE if dice > 0.98 else DELETE if dice > 0.93 else b"")


def _to_stream(prefix: str) -> bytes:
    return _message(f"{prefix}.{'slow' if random.random() < 0.02 else 'quick'}")


SHARES: list[tuple[float, Callable[[str], bytes], str]] = [
    (0.30, _to_bucket, "latest"),
    (0.22, _to_bucket, "history"),
    (0.13, _to_stream, "jobs"),
    (0.08, _to_stream, "events"),
    (0.05, _to_stream, "orders"),
    (0.22, _to_stream, "capped"),
]


class Load:
    def __init__(self, ports: Sequence[int], acked: "Synchronized[int]") -> None:
        self.ports, self.acked = ports, acked
        self.wires: dict[int, asyncio.StreamWriter] = {}
        self.tick = 0
        self.due: dict[int, list[bytes]] = defaultdict(list)  # the workers' acks, by tick

    async def run(self, rate: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            for port in self.ports:
                tasks.create_task(self._stay_connected(port))
            clock = asyncio.get_running_loop().time
            start = clock()
            for self.tick in count():
                await asyncio.sleep(max(0, start + self.tick * TICK_S - clock()))
                writes = [
                    b"".join(make(name) for _ in range(int(share * rate * TICK_S + random.random())))
                    for share, make, name in SHARES
                ]
                for batch in (*writes, *self._pulls(), b"".join(self.due.pop(self.tick, ()))):
                    if wires := [(port, wire) for port, wire in self.wires.items() if not wire.is_closing()]:
                        port, wire = random.choice(wires)
                        wire.write(batch.replace(b" ack ", b" to.%d " % port))

    def _pulls(self) -> list[bytes]:
        pulls = []
        for (stream, name), (_, workers, per_s) in CONSUMERS.items():
            body = json.dumps({"batch": per_s // 2, "expires": 500_000_000})
            pull = f"PUB $JS.API.CONSUMER.MSG.NEXT.{stream}.{name} ack {len(body)}\r\n{body}\r\n".encode()
            pulls += [pull for worker in range(workers) if (self.tick + 4 * worker) % 12 == 0]
        return pulls

    async def _stay_connected(self, port: int) -> None:
        login = {"user": APP_LOGIN["user"], "pass": APP_LOGIN["password"], "verbose": False, "headers": True}
        while True:
            with suppress(OSError):
                reader, wire = await asyncio.open_connection("127.0.0.1", port)
                wire.write(f"CONNECT {json.dumps(login)}\r\nSUB to.{port} 1\r\n".encode())
                self.wires[port], rest = wire, b""
                while data := await reader.read(1 << 18):
                    *lines, rest = (rest + data).split(b"\r\n")
                    self._take(lines, wire)
                    await asyncio.sleep(TICK_S / 2)
                wire.close()
            self.wires.pop(port, None)
            await asyncio.sleep(0.5)

    def _take(self, lines: list[bytes], wire: asyncio.StreamWriter) -> None:
        self.acked.value += sum(line.startswith(b'{"stream"') for line in lines)
        for line in lines:
            if b" $JS.ACK." in line:  # most jobs take up to half a second, and a few take five
                ticks = random.randint(1, 12 if random.random() < 0.99 else 125)
                self.due[self.tick + ticks].append(b"PUB %b 0\r\n\r\n" % line.split()[3])
            elif line == b"PING":
                wire.write(b"PONG\r\n")


def run_load(ports: Sequence[int], rate: int, acked: "Synchronized[int]") -> None:
    """Until the process is ended. `acked` counts the writes that a stream has acknowledged."""
    asyncio.run(Load(ports, acked).run(rate))
