"""The loops that look at monitoring ports, against made-up ones."""

import asyncio
import socket
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from acklake.capture.watch.memory import Memory
from acklake.capture.watch.polling import Polling
from acklake.settings import Cluster


class Port(RawTestServer):
    def __init__(self, server_id, name="n1", *, hangs=False, body=None):
        self.looks = 0

        async def answer(request):
            self.looks += request.path == "/jsz"
            if hangs:
                await asyncio.Event().wait()
            return web.Response(text=body) if body else web.json_response({"server_id": server_id, "server_name": name})

        super().__init__(answer, host="127.0.0.1")

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@asynccontextmanager
async def polled(*urls, every_s=0.1):
    memory = Memory(look_every_s=every_s)
    tasks = list(map(asyncio.create_task, Polling(Cluster(urls=urls, timeout_s=600), memory).loops()))
    try:
        yield memory
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


def test_a_server_that_hangs_or_talks_nonsense_delays_no_other(caplog):
    async def run():
        async with Port("A", hangs=True) as hung, Port("B", body="<html>") as odd, Port("C", "n3") as sound:
            async with polled(hung.url, odd.url, sound.url) as memory:
                await until(lambda: sound.looks > 3 and "gives no tips" in caplog.text and hung.looks)
            assert hung.looks == 1
            assert [seen.name for seen in memory.drain()] == ["n3"]

    asyncio.run(run())


def test_a_server_that_hangs_up_is_looked_for_at_once_wherever_its_host_name_leads(monkeypatch):
    places, look_up = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port, *a, **k: look_up("127.0.0.1", places[-1], *a, **k))

    async def run():
        async with Port("first") as first, Port("second") as second:
            places.append(first.port)
            async with polled("http://nats-0.test:8222", every_s=1e9) as memory:
                await until(lambda: memory.has_seen("first"))
                for _ in range(10):  # in steps, so that the poller gets its turns on a loaded machine
                    await asyncio.sleep(0.05)
                await first.close()
                places.append(second.port)
                await until(lambda: memory.has_seen("second"))
            (seen,) = memory.drain()
            assert [(event.kind, event.server) for event in seen.starts] == [("start", "n1")]
            assert len(seen.spans) == 2  # the outage is in neither

    asyncio.run(run())
