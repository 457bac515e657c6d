"""One drill from start to end: set up, write, break, heal, read back."""

import asyncio
import random
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp

from acklake.drill.history import History
from acklake.drill.lab.disks import Disk
from acklake.drill.lab.network import Network
from acklake.drill.lab.scratch import scratch_folder
from acklake.drill.lab.servers import Servers
from acklake.drill.nemesis import Nemesis
from acklake.drill.plan import Plan
from acklake.drill.scenarios import SCENARIOS
from acklake.drill.snapshots import Observer, Snapshots
from acklake.drill.tasks import beside
from acklake.drill.workload import stream
from acklake.drill.workload.reads import FinalRead, read_replicas
from acklake.drill.workload.waiting import within
from acklake.drill.workload.writers import Writers
from acklake.model.drill import CLUSTER_PREFIX, DETAILS_FILE, HISTORY_FILE, SNAPSHOTS_FILE, DrillDetails
from acklake.text.edn import Keyword

SETUP_TRIES = 3
WRITE_AFTER_S = 2
SETTLE_S = 30
READ_S = 45
READS_PER_S = 400  # a low guess, which gives a long drill more time
# They stand for the watcher's follow-ups, which rules that speak of a lasting difference need.
LAST_SNAPSHOTS = 2
FETCH_SIZE = 128


async def record_drill(plan: Plan, observer: Observer, out: Path) -> DrillDetails:
    """Run the drill, and leave its recording and the servers' logs in the folder `out`."""
    # About one new 2.10 cluster in twenty never finds "suitable peers" for the stream. Nothing is recorded by then.
    for _ in range(SETUP_TRIES - 1):
        with suppress(stream.NotFormed):
            return await _record(plan, observer, out)
    return await _record(plan, observer, out)


async def _record(plan: Plan, observer: Observer, out: Path) -> DrillDetails:
    scenario = SCENARIOS[plan.scenario]
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=2)) as http:
        with ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            network = Network()
            stack.callback(network.close)
            servers = Servers(plan, folder, network, http)
            disks = {
                node: stack.enter_context(Disk(servers.store(node))) for node in servers.nodes if scenario.cuts_power
            }
            stack.callback(servers.kill, servers.nodes)
            if scenario.cuts_routes:
                await network.connect(servers.route_ports)
            for node in servers.nodes:
                servers.start(node)
                stack.callback(shutil.copy, servers.log(node), out)
            hosts = await stream.create_stream(servers, scenario)
            # A real stream is older than any sync interval. Nothing has been published yet, so this saves no ack.
            for disk in disks.values():
                disk.sync()

            history, snapshots = History(), Snapshots(servers, observer, cuts_power=scenario.cuts_power)
            writers = Writers(servers, history, hosts)
            nemesis = Nemesis(servers, network, disks, history, writers, snapshots, random.Random(plan.seed), hosts)
            await _break_and_heal(plan, nemesis)
            await _read_back(nemesis)
    details = DrillDetails(
        scenario=plan.scenario,
        cluster=f"{CLUSTER_PREFIX}{plan.scenario}-{servers.name.removeprefix('drill-')}",
        seed=plan.seed,
        started_at=history.started_at,
        nats_version=plan.binary.version,
        sync_interval=plan.sync_in_force,
        nodes=hosts,
        concurrency=len(writers.all),
        kills_cut_power=scenario.cuts_power,
        notes=nemesis.notes,
        acknowledged_count=writers.acks,
    )
    # Only now, since half a history would be judged as a run in which everything was lost.
    taken = [each.model_dump_json(exclude_none=True) for each in snapshots.taken]
    files = {HISTORY_FILE: history.lines, SNAPSHOTS_FILE: taken, DETAILS_FILE: [details.model_dump_json()]}
    for name, lines in files.items():
        (out / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return details


async def _break_and_heal(plan: Plan, nemesis: Nemesis) -> None:
    scenario, servers, writers = SCENARIOS[plan.scenario], nemesis.servers, nemesis.writers

    async def inject() -> None:
        await nemesis.write_for(plan.duration_s)
        await scenario.inject(nemesis)
        await nemesis.write_for(WRITE_AFTER_S)
        writers.stop()

    async def write_and_settle() -> None:
        await beside(inject(), *map(writers.write, writers.all), wait_for_all=True)
        await within(SETTLE_S, lambda: stream.is_at_rest(servers, nemesis.hosts))

    consumers = [stream.keep_consuming(servers, nemesis.hosts[0])] if scenario.single_replica else []
    async with nemesis.snapshots.watched():
        await beside(write_and_settle(), nemesis.snapshots.keep_an_eye(), *consumers)
    # The last ones come before any read, since reading can make a server notice its damage.
    for _ in range(LAST_SNAPSHOTS):
        await asyncio.sleep(0.5)
        await nemesis.snapshots.follow_up()


async def _read_back(nemesis: Nemesis) -> None:
    servers, hosts = nemesis.servers, nemesis.hosts
    behind = await stream.catching_up(servers, hosts)
    readings = await read_replicas(servers, hosts, READ_S + nemesis.writers.acks / READS_PER_S)
    for node, writer in zip(hosts, nemesis.writers.all, strict=False):
        reading = readings.get(node)
        if not servers.is_running(node):
            nemesis.notes.append(f"{node} exited: {servers.last_words(node)}")
        elif reading is None:
            nemesis.notes.append(f"{node} " + ("could not be read" if await servers.replica(node) else "has no copy"))
        elif node in behind:
            reading.reached_end = False
            nemesis.notes.append(f"{node} was still behind and not healthy {SETTLE_S} s after the last write")
        elif not reading.reached_end:
            nemesis.notes.append(f"{node} could not be read to its end")
        _add_fetches(nemesis.history, writer.process, reading)


def _add_fetches(history: History, process: int, reading: FinalRead | None) -> None:
    """As the thread that belongs to the node. Only an empty fetch at the end tells that there is no more."""
    values = reading.values if reading else []
    batches = [values[start : start + FETCH_SIZE] for start in range(0, len(values), FETCH_SIZE)]
    for batch in batches:
        history.add("invoke", process, "fetch", None)
        history.add("ok", process, "fetch", batch)
    history.add("invoke", process, "fetch", None)
    if reading and reading.reached_end:
        history.add("ok", process, "fetch", [])
    else:
        history.add("fail", process, "fetch", None, error=[Keyword("not-read")])
