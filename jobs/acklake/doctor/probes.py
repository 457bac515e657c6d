"""Says which streams the probes cannot verify, and why. It asks each replica for one message, and publishes nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from acklake.capture.live import capture_cluster
from acklake.capture.nats.login import with_context
from acklake.capture.probes import canary
from acklake.capture.probes.account import chosen_streams, client_addresses
from acklake.capture.probes.replicas import Replicas
from acklake.capture.probes.session import CannotRead, OutOfBudget, Session
from acklake.capture.probes.streams import SeenStream, seen_streams
from acklake.errors import AcklakeError
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster, Probe
from acklake.text.words import counted

MOST_NAMED = 5


@dataclass
class _Trial:
    whole: int = 0  # streams of which every replica answered
    # Streams, by reason. A fault keeps a probe that is turned on from running; with a limit it runs, and sees less.
    faults: dict[str, list[str]] = field(default_factory=dict)
    limits: dict[str, list[str]] = field(default_factory=dict)
    why_slow: str | None = None


def examine_probes(name: str, cluster: Cluster) -> str:
    """What the probes can read. Raises AcklakeError if one that is turned on cannot verify a stream."""
    servers = capture_cluster(name, cluster).servers
    if not any(server.jsz for server in servers):
        raise AcklakeError("No server answered, so the probes were not tried.")
    trial = _Trial()
    for probe in cluster.probes:
        try:
            asyncio.run(_try_account(cluster, probe, servers, trial))
        except CannotRead as error:
            trial.faults.setdefault(str(error), []).append(f"the account {probe.account}")
    sentences = [
        *(f"Cannot verify {_listed(streams)}: {reason}." for reason, streams in trial.faults.items()),
        f"Read every replica of {counted(trial.whole, 'stream')}.",
        *(f"Not every replica of {_listed(streams)} was read: {reason}." for reason, streams in trial.limits.items()),
        *([f"Messages are read one at a time, because {trial.why_slow}."] if trial.why_slow else []),
    ]
    if trial.faults:
        raise AcklakeError(" ".join(sentences))
    return " ".join(sentences)


async def _try_account(cluster: Cluster, probe: Probe, servers: Sequence[ServerRecord], trial: _Trial) -> None:
    login, seen = with_context(probe), seen_streams(servers, probe.account)
    canaries = [stream for stream in seen if probe.canary and stream.name == canary.STREAM]
    async with Session.open(login, client_addresses(cluster, login), servers) as session:
        for stream in [*canaries, *chosen_streams(probe, seen)]:
            label = f"{stream.account}/{stream.name}"
            try:
                if shortfall := await _try_stream(session, stream, is_scrubbed=probe.scrub and stream not in canaries):
                    trial.limits.setdefault(shortfall, []).append(label)
                else:
                    trial.whole += 1
                    trial.why_slow = session.batch_guard.objection
            except CannotRead as error:
                found = trial.limits if isinstance(error, OutOfBudget) else trial.faults
                found.setdefault(str(error), []).append(label)


async def _try_stream(session: Session, stream: SeenStream, *, is_scrubbed: bool) -> str | None:
    replicas = Replicas(session, stream, needs_all=is_scrubbed)
    if is_scrubbed and (why := stream.why_only_the_leader()):
        raise CannotRead(why)
    newest = max(1, stream.settled[1])
    await replicas.read(newest, newest)
    await replicas.confirm_identity()
    return replicas.shortfall


def _listed(streams: Sequence[str]) -> str:
    more = f" and {len(streams) - MOST_NAMED:,} more" if len(streams) > MOST_NAMED else ""
    return ", ".join(streams[:MOST_NAMED]) + more
