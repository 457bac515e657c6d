"""Routes that can be cut. Each server reaches each other one through a relay, so no firewall is touched."""

import asyncio
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import permutations

from acklake.drill.lab.ports import HOST

Link = tuple[str, str]  # who dials, and whom


class Network:
    def __init__(self) -> None:
        self.ports: dict[Link, int] = {}
        self._cut: set[Link] = set()
        self._relays: list[asyncio.Server] = []
        self._open: dict[asyncio.StreamWriter, Link] = {}
        # Servers tell each other where to dial them. They name this port, where nothing listens, or they would
        # find a way round the relays.
        self._dead_end = socket.socket()
        self._dead_end.bind((HOST, 0))

    @property
    def dead_end(self) -> str:
        return f"{HOST}:{self._dead_end.getsockname()[1]}"

    async def connect(self, route_ports: Mapping[str, int]) -> None:
        for dialler, peer in permutations(route_ports, 2):
            relay = await asyncio.start_server(partial(self._relay, (dialler, peer), route_ports[peer]), HOST, 0)
            self._relays.append(relay)
            self.ports[dialler, peer] = relay.sockets[0].getsockname()[1]

    def isolate(self, nodes: Collection[str]) -> None:
        """What passes between these nodes and the others vanishes, and neither side is told."""
        self._cut = {link for link in self.ports if (link[0] in nodes) != (link[1] in nodes)}

    def heal(self) -> None:
        """Connections that lost bytes are reset, as when TCP gives up."""
        self._reset(self._cut)
        self._cut = set()

    def close(self) -> None:
        for relay in self._relays:
            relay.close()
        self._reset(self.ports)
        self._dead_end.close()

    def _reset(self, links: Collection[Link]) -> None:
        for writer, link in self._open.items():
            if link in links:
                writer.transport.abort()

    async def _relay(self, link: Link, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            peer_reader, peer_writer = await asyncio.open_connection(HOST, port)
        except OSError:
            writer.close()
            return
        # asyncio before 3.12 logs a handler that ends by cancellation.
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._pass_on(link, reader, peer_writer), self._pass_on(link, peer_reader, writer))

    async def _pass_on(self, link: Link, source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        self._open[target] = link
        try:
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    if link not in self._cut:
                        target.write(data)
                        await target.drain()
        finally:
            del self._open[target]
            target.close()
