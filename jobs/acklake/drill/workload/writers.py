"""The workload: writers that publish one message at a time, and record each answer."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from nats.aio.client import Client
from nats.errors import NoRespondersError

from acklake.drill.history import History
from acklake.drill.lab.servers import Servers
from acklake.drill.workload.client import TROUBLE, ask, connected
from acklake.text.edn import Keyword

SUBJECT = "drill.messages"
RATE = 120  # messages a second, of all writers together
PAYLOAD_BYTES = 100
RETRY_AFTER_S = 0.25


@dataclass
class Writer:
    """A thread in Jepsen's sense: it keeps its node, and takes a new process number after each unknown outcome."""

    node: str
    process: int
    counter: int = 0
    acks: int = 0


class Writers:
    def __init__(self, servers: Servers, history: History, nodes: list[str]) -> None:
        """One writer per server, shared out over `nodes`."""
        self.all = [Writer(nodes[thread % len(nodes)], thread) for thread in range(len(servers.nodes))]
        self._servers, self._history = servers, history
        self._stopping = False

    @property
    def acks(self) -> int:
        return sum(writer.acks for writer in self.all)

    def stop(self) -> None:
        """Each still waits for the answer that it is owed."""
        self._stopping = True

    async def write(self, writer: Writer) -> None:
        while not self._stopping:
            with suppress(*TROUBLE):
                async with connected(self._servers, writer.node) as client:
                    while client.is_connected and not self._stopping:
                        is_acked = await self._publish(client, writer)
                        await asyncio.sleep(len(self.all) / RATE if is_acked else RETRY_AFTER_S)
            await asyncio.sleep(RETRY_AFTER_S)

    async def _publish(self, client: Client, writer: Writer) -> bool:
        op = (writer.process, "publish", f"{writer.process}-{writer.counter}")
        writer.counter += 1
        self._history.add("invoke", *op)
        try:
            ack = await ask(client, SUBJECT, op[2].encode().ljust(PAYLOAD_BYTES))
        except NoRespondersError:
            self._history.add("fail", *op, error=[Keyword("no-responders")])
        except TROUBLE as error:
            self._history.add("info", *op, error=[Keyword("timeout" if isinstance(error, TimeoutError) else "error")])
            writer.process, writer.counter = writer.process + len(self.all), 0
        else:
            self._history.add("ok", *op, seq=ack["seq"])
            writer.acks += 1
            return True
        return False
