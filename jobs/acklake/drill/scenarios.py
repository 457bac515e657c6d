"""The scenarios. Each breaks a cluster that is being written to, and leaves every server started."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from acklake.drill.nemesis import Nemesis

# A server looks for streams that its meta log does not know 30 s after it starts.
ORPHAN_CHECK_S = 35


@dataclass(frozen=True)
class Scenario:
    inject: Callable[[Nemesis], Awaitable[None]]
    cuts_power: bool = False  # each node gets a disk of its own
    cuts_routes: bool = False  # routes go through relays
    small_blocks: bool = False  # so that a short run fills several block files
    single_replica: bool = False  # with a durable consumer that keeps up


async def none(nemesis: Nemesis) -> None:
    await nemesis.write_for(1)


async def kill_all(nemesis: Nemesis) -> None:
    await nemesis.kill(nemesis.hosts)
    nemesis.start(nemesis.hosts)


async def pause(nemesis: Nemesis) -> None:
    leader, *_ = await nemesis.leader_first()
    nemesis.pause([leader])
    await nemesis.write_for(2)
    nemesis.resume([leader])


async def partition(nemesis: Nemesis) -> None:
    nemesis.isolate((await nemesis.leader_first())[: len(nemesis.hosts) // 2])
    await nemesis.write_for(2)
    nemesis.heal_network()


async def rolling_restart(nemesis: Nemesis) -> None:
    for node in nemesis.hosts:
        await nemesis.shut_down([node])
        nemesis.start([node])
        await nemesis.wait_until_healthy(node)
        await nemesis.write_for(1)


async def power_cut_one(nemesis: Nemesis) -> None:
    """A bare majority acknowledges writes. Its leader forgets them, and forms a majority with those who never heard.

    A paused node is also cut off, or its kernel would keep the writes for it in a socket's buffer.
    """
    leader, *others = await nemesis.leader_first()
    unaware, witnesses = others[::2], others[1::2]
    nemesis.isolate(unaware)
    nemesis.pause(unaware)
    await nemesis.write_for(2)
    await nemesis.kill([leader])
    nemesis.pause(witnesses)
    nemesis.heal_network()
    nemesis.isolate(witnesses)
    nemesis.resume(unaware)
    nemesis.start([leader])
    await nemesis.write_for(2)
    nemesis.heal_network()
    nemesis.resume(witnesses)


async def bit_flip(nemesis: Nemesis) -> None:
    await nemesis.wait_for_a_full_block()
    await _while_down(nemesis, nemesis.minority(), lambda node: nemesis.flip_bits(node, nemesis.older_block(node)))


async def truncate(nemesis: Nemesis) -> None:
    await nemesis.wait_for_a_full_block()
    await _while_down(nemesis, nemesis.minority(), lambda node: nemesis.truncate(node, nemesis.older_block(node)))


async def corrupt_snapshot(nemesis: Nemesis) -> None:
    def corrupt(node: str) -> None:
        for file in nemesis.meta_snapshots(node):
            nemesis.flip_bits(node, file)

    await _while_down(nemesis, nemesis.minority(), corrupt)
    await asyncio.sleep(ORPHAN_CHECK_S)


async def wipe_replica(nemesis: Nemesis) -> None:
    victim = nemesis.minority()[:1]
    await _while_down(nemesis, victim, lambda node: nemesis.wipe(node, nemesis.servers.stream_folder(node)))


async def consumer_ahead(nemesis: Nemesis) -> None:
    await nemesis.wait_for_acks(200)
    blocks = nemesis.servers.stream_folder(nemesis.hosts[0]) / "msgs"
    await _while_down(nemesis, nemesis.hosts, lambda node: nemesis.wipe(node, blocks))


async def _while_down(nemesis: Nemesis, nodes: list[str], damage: Callable[[str], None]) -> None:
    await nemesis.shut_down(nodes)
    for node in nodes:
        damage(node)
    nemesis.start(nodes)


SCENARIOS = {
    "none": Scenario(none),
    "kill": Scenario(kill_all),
    "pause": Scenario(pause),
    "partition": Scenario(partition, cuts_routes=True),
    "rolling-restart": Scenario(rolling_restart),
    "power-cut": Scenario(kill_all, cuts_power=True),
    "power-cut-one": Scenario(power_cut_one, cuts_power=True, cuts_routes=True),
    "bit-flip": Scenario(bit_flip, small_blocks=True),
    "truncate": Scenario(truncate, small_blocks=True),
    "corrupt-snapshot": Scenario(corrupt_snapshot),
    "wipe-replica": Scenario(wipe_replica),
    "consumer-ahead": Scenario(consumer_ahead, single_replica=True),
}
