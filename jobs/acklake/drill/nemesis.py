"""The faults that scenarios are made of. Each goes into the history, under Jepsen's name for it if it has one."""

import asyncio
import os
import random
import shutil
import signal
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from acklake.drill.history import History
from acklake.drill.lab.disks import Disk
from acklake.drill.lab.network import Network
from acklake.drill.lab.servers import Servers
from acklake.drill.snapshots import Snapshots
from acklake.drill.workload.waiting import within
from acklake.drill.workload.writers import Writers
from acklake.errors import AcklakeError
from acklake.text.edn import Keyword

RECOVERY_S = 30
FLIPPED_BITS = 3


@dataclass
class Nemesis:
    servers: Servers
    network: Network
    disks: Mapping[str, Disk]
    history: History
    writers: Writers
    snapshots: Snapshots
    chance: random.Random
    hosts: list[str]  # the nodes that hold the stream
    notes: list[str] = field(default_factory=list)

    def minority(self) -> list[str]:
        return sorted(self.chance.sample(self.hosts, len(self.hosts) // 2))

    async def leader_first(self) -> list[str]:
        """The hosts: the stream's leader, then the others by chance."""
        claims = [(await self.servers.replica(node)).get("cluster", {}).get("leader") for node in self.hosts]
        return sorted(self.chance.sample(self.hosts, len(self.hosts)), key=claims.count, reverse=True)

    async def write_for(self, seconds: float) -> None:
        """Wait until publishes are acknowledged again, and then for that long."""
        await asyncio.sleep(0.2)  # acks that were on their way prove nothing
        before = self.writers.acks

        async def is_acknowledged() -> bool:
            return self.writers.acks > before

        if await within(RECOVERY_S, is_acknowledged):
            await asyncio.sleep(seconds)
        else:
            self.notes.append(f"no publish was acknowledged for {RECOVERY_S} s")

    def start(self, nodes: list[str]) -> None:
        with self.history.fault("start", nodes, _each(nodes, "started")):
            for node in nodes:
                self.servers.start(node)

    async def wait_until_healthy(self, node: str) -> None:
        if not await within(RECOVERY_S, lambda: self.servers.is_healthy(node)):
            self.notes.append(f"{node} was not healthy {RECOVERY_S} s after its restart")

    async def shut_down(self, nodes: list[str]) -> None:
        async def have_exited() -> bool:
            return not any(map(self.servers.is_running, nodes))

        with self.history.fault("shutdown", nodes, _each(nodes, "stopped")):
            self.servers.send(nodes, signal.SIGINT)
            if not await within(RECOVERY_S, have_exited):
                self.notes.append(f"{', '.join(nodes)} did not shut down in {RECOVERY_S} s, and had to be killed")
            self.servers.kill(nodes)

    async def kill(self, nodes: list[str]) -> None:
        """On the drill's own disks, it is a power cut. A snapshot comes just before, to prove its exposure."""
        async with self.snapshots.just_before_a_kill():
            with self.history.fault("kill", nodes, _each(nodes, "killed")):
                self.servers.kill(nodes)
            for node in self.disks.keys() & nodes:
                self.disks[node].cut_power()

    def pause(self, nodes: list[str]) -> None:
        with self.history.fault("pause", nodes, _each(nodes, "paused")):
            self.servers.send(nodes, signal.SIGSTOP)

    def resume(self, nodes: list[str]) -> None:
        with self.history.fault("resume", nodes, _each(nodes, "resumed")):
            self.servers.send(nodes, signal.SIGCONT)

    def isolate(self, nodes: list[str]) -> None:
        others = [node for node in self.servers.nodes if node not in nodes]
        unheard = dict.fromkeys(nodes, frozenset(others)) | dict.fromkeys(others, frozenset(nodes))
        with self.history.fault("start-partition", unheard, [Keyword("isolated"), unheard]):
            self.network.isolate(nodes)

    def heal_network(self) -> None:
        with self.history.fault("stop-partition", None, Keyword("network-healed")):
            self.network.heal()

    async def wait_for_acks(self, count: int) -> None:
        """On a busy machine, a short drill would have little to lose."""

        async def has_enough() -> bool:
            return self.writers.acks >= count

        await within(RECOVERY_S, has_enough)

    async def wait_for_a_full_block(self) -> None:
        async def has_one() -> bool:
            return all(map(self._full_blocks, self.hosts))

        if not await within(RECOVERY_S, has_one):
            raise AcklakeError("The servers filled no block file before the fault. Give a longer --duration.")

    def older_block(self, node: str) -> Path:
        return self.chance.choice(self._full_blocks(node))

    def _full_blocks(self, node: str) -> list[Path]:
        blocks = (self.servers.stream_folder(node) / "msgs").glob("*.blk")
        return sorted(blocks, key=lambda block: int(block.stem))[:-1]

    def meta_snapshots(self, node: str) -> list[Path]:
        files = sorted((self.servers.meta_folder(node) / "snapshots").glob("snap.*"))
        if not files:
            raise AcklakeError(f"{node} left no snapshot of its meta log, so this version has none to corrupt.")
        return files

    def flip_bits(self, node: str, file: Path) -> None:
        with self._damage("bitflip-file-chunks", node, file, "flipped"):
            content = bytearray(file.read_bytes())
            for bit in self.chance.sample(range(8 * len(content)), FLIPPED_BITS):
                content[bit // 8] ^= 1 << bit % 8
            file.write_bytes(content)

    def truncate(self, node: str, file: Path) -> None:
        with self._damage("truncate-file", node, file, "truncated"):
            os.truncate(file, round(file.stat().st_size * self.chance.uniform(0.25, 0.75)))

    def wipe(self, node: str, folder: Path) -> None:
        with self._damage("wipe", node, folder, "wiped"):
            shutil.rmtree(folder)

    def _damage(self, f: str, node: str, path: Path, outcome: str) -> AbstractContextManager[None]:
        target = {Keyword("node"): node, Keyword("file"): path.relative_to(self.servers.store(node)).as_posix()}
        return self.history.fault(f, [target], _each([node], outcome))


def _each(nodes: list[str], outcome: str) -> dict[str, Keyword]:
    return dict.fromkeys(nodes, Keyword(outcome))
