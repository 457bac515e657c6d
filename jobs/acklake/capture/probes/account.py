"""Runs one account's probes, in the order in which they may use up the budget."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from acklake.capture.nats.addresses import Address, parse_addresses
from acklake.capture.nats.login import with_context
from acklake.capture.probes import acks, anchors, canary, scrub
from acklake.capture.probes.progress import Progress, StreamProgress
from acklake.capture.probes.replicas import Replicas
from acklake.capture.probes.session import OUT_OF_BUDGET, CannotRead, Failure, OutOfBudget, Session
from acklake.capture.probes.streams import SeenStream, seen_streams, shows_account
from acklake.errors import AcklakeError
from acklake.model.readings import CLOCK_SLACK, Ack, Reading, Source
from acklake.model.snapshot import LARGEST, ServerRecord
from acklake.settings import Cluster, Probe

log = logging.getLogger(__name__)

NEVER = datetime.min.replace(tzinfo=UTC)
UNSEEN_STREAMS = "*"  # no stream has this name; it keeps a ledger waiting while a server is silent
NO_STREAM = "the snapshot shows no stream of the account {account} that it is set to read"
Ledgers = Mapping[str, Sequence[Ack]]


def probe_account(
    cluster: Cluster, probe: Probe, servers: Sequence[ServerRecord], progress: Progress, ledgers: Ledgers
) -> list[Reading]:
    """Updates `progress`. What cannot be read is a reading that says why, so the snapshot lands whatever happens."""
    account = _Account(probe, servers, progress)
    try:
        login = with_context(probe)
        asyncio.run(account.read(login, client_addresses(cluster, login), ledgers))
    except (CannotRead, AcklakeError) as error:
        account.readings.append(account.reading(None, "login", outcome="failed", reason=str(error).rstrip(".")))
    except Exception as error:  # its text could quote a message
        log.debug("A probe crashed", exc_info=True)
        reason = f"it met a reply that it does not understand ({type(error).__name__}); --verbose shows more"
        account.readings.append(account.reading(None, "login", outcome="failed", reason=reason))
    for stream in account.streams if probe.anchors else ():
        anchors.drop_anchor(stream, progress.streams[stream.name])
    return account.readings


def try_probe(cluster: Cluster, probe: Probe, servers: Sequence[ServerRecord]) -> str | None:
    """What keeps the probe from working. It logs in and looks for its streams, but reads and publishes nothing."""
    patterns = probe.streams or ["*"]
    idle = probe.model_copy(update={"anchors": False, "scrub": False, "canary": False, "streams": patterns})
    reasons = {failure.reason for failure in probe_account(cluster, idle, servers, Progress(), {})}
    if probe.canary and patterns == ["*"] and shows_account(servers, probe.account):
        reasons.discard(NO_STREAM.format(account=probe.account))  # the canary makes its own
    return next(iter(reasons), None)


def client_addresses(cluster: Cluster, login: Probe) -> list[Address]:
    own = [address for url in login.urls for address in parse_addresses(url, "nats")]
    # The cluster's URLs may carry the system account's login.
    inherited = [Address(address.url) for url in cluster.urls for address in parse_addresses(url)]
    if addresses := [address for address in own or inherited if not address.is_http]:
        return addresses
    raise CannotRead('the probe has no client port to connect to; give it urls = ["nats://HOST:4222"]')


def chosen_streams(probe: Probe, seen: Sequence[SeenStream]) -> list[SeenStream]:
    """Those that anchors, scrubs and ledger look-ups read."""
    wanted = [stream for stream in seen if any(fnmatchcase(stream.name, pattern) for pattern in probe.streams)]
    return [stream for stream in wanted if not (probe.canary and stream.name == canary.STREAM)]


class _Account:
    def __init__(self, probe: Probe, servers: Sequence[ServerRecord], progress: Progress) -> None:
        self.probe = probe
        self.servers = servers
        self.progress = progress
        self.readings: list[Reading] = []
        seen = seen_streams(servers, probe.account)
        self.name = seen[0].account if seen else probe.account
        self.canary = next((stream for stream in seen if stream.name == canary.STREAM), None)
        self.streams = chosen_streams(probe, seen)
        for stream in filter(None, [*self.streams, self.canary]):
            if stream.is_one_stream:
                progress.follow(stream.name, stream.identity, is_mirror=bool(stream.config.mirror))
            else:
                progress.streams.setdefault(stream.name, StreamProgress())
        self.is_seen_whole = all(server.jsz and not server.partial for server in servers)
        if self.is_seen_whole and seen:
            progress.streams = {
                stream.name: progress.streams[stream.name] for stream in seen if stream.name in progress.streams
            }

    async def read(self, login: Probe, addresses: Sequence[Address], ledgers: Ledgers) -> None:
        lacks_streams = self._lacks_streams()  # before the canary notes its stream in the progress
        async with Session.open(login, addresses, self.servers) as session:
            if self.probe.canary:
                await self._canary(session)
            if lacks_streams:
                raise CannotRead(NO_STREAM.format(account=self.probe.account))
            if self.probe.anchors:
                await self._anchors(session, share=0.5 if self.probe.scrub or ledgers else 1)
            await self._ledgers(session, ledgers, share=0.5 if self.probe.scrub else 0.9)
            if self.probe.scrub:
                await self._scrub(session)

    def _lacks_streams(self) -> bool:
        if self.streams:
            return False
        if not self.probe.canary or self.probe.streams not in ([], ["*"]):
            return True
        # A canary may be alone in its account. But once it has published, a snapshot of the right account shows it.
        return not self.canary and canary.STREAM in self.progress.streams

    def reading(self, stream: str | None, source: Source, **fields: str) -> Reading:
        return Reading.model_validate(
            {"account": self.name, "stream": stream, "source": source, "outcome": "could_not_verify", **fields}
        )

    @contextmanager
    def _recording(self, session: Session, stream: str, source: Source, **fields: str) -> Iterator[Reading]:
        reading = self.reading(stream, source, **fields)
        self.readings.append(reading)
        with session.metered() as cost:
            try:
                yield reading
            except CannotRead as error:
                reading.outcome = "failed" if isinstance(error, Failure) else "could_not_verify"
                reading.reason = str(error)
        if reading.reason == OUT_OF_BUDGET and source != "anchor" and (why := session.batch_guard.objection):
            reading.reason += f". Messages are read one at a time, because {why}"
        reading.requests, reading.bytes = int(cost.requests), int(cost.bytes)

    async def _canary(self, session: Session) -> None:
        with self._recording(session, canary.STREAM, "canary") as reading:
            progress = self.progress.streams.get(canary.STREAM)
            if not (self.canary and progress):
                progress = self.progress.follow(canary.STREAM, await canary.create_stream(session, self.servers))
            try:
                if not (self.canary and progress.canary_acks):
                    raise CannotRead(
                        "there is no earlier ack to look for; the next capture looks for those of this one"
                    )
                replicas = Replicas(session, self.canary)
                await acks.look_up(replicas, progress.canary_acks, reading, session.has_spent(0.25), ours=True)
                canary.forget_lost(progress, reading)
            except Failure:
                raise
            except CannotRead as error:
                reading.reason = str(error)
            await canary.publish(session, progress, reading)

    async def _anchors(self, session: Session, share: float) -> None:
        has_had_its_share = session.has_spent(share)
        for stream in sorted(self.streams, key=lambda stream: self.progress.streams[stream.name].anchored_at or NEVER):
            progress = self.progress.streams[stream.name]
            with self._recording(session, stream.name, "anchor") as reading:
                if has_had_its_share():
                    raise OutOfBudget
                progress.anchored_at = datetime.now(UTC)
                await anchors.check_anchors(Replicas(session, stream, needs_all=False), progress, reading)

    async def _ledgers(self, session: Session, ledgers: Ledgers, share: float) -> None:
        has_had_its_share = session.has_spent(share)
        for ledger_id, ledger in ledgers.items():
            reached = self.progress.ledgers.setdefault(ledger_id, {})
            reached[UNSEEN_STREAMS] = int(not self.is_seen_whole)
            by_stream: dict[str, list[Ack]] = {}
            for ack in ledger:
                by_stream.setdefault(ack.stream, []).append(ack)
            for stream in (stream for stream in self.streams if stream.name in by_stream):
                below = reached.setdefault(stream.name, LARGEST)
                if not (due := [ack for ack in by_stream[stream.name] if ack.seq < below and self._is_of(stream, ack)]):
                    reached[stream.name] = 0
                    continue
                with self._recording(session, stream.name, "ledger", ledger_id=ledger_id) as reading:
                    if has_had_its_share():
                        raise OutOfBudget
                    replicas = Replicas(session, stream)
                    reached[stream.name] = await acks.look_up(replicas, due, reading, has_had_its_share, ours=False)

    def _is_of(self, stream: SeenStream, ack: Ack) -> bool:
        created = self.progress.streams[stream.name].created
        if ack.time and created and ack.time + CLOCK_SLACK < created:
            return False
        return ack.account in (self.name, self.probe.account) if ack.account else not stream.has_namesake()

    async def _scrub(self, session: Session) -> None:
        """Those that have waited longest go first, and each may spend its share of what is left."""
        streams = sorted(self.streams, key=lambda stream: self.progress.streams[stream.name].scrubbed_at or NEVER)
        for place, stream in enumerate(streams):
            progress = self.progress.streams[stream.name]
            with self._recording(session, stream.name, "scrub") as reading:
                if session.is_spent:
                    raise OutOfBudget
                progress.scrubbed_at = datetime.now(UTC)
                share = session.has_spent(0.9 / (len(streams) - place))
                await scrub.scrub(Replicas(session, stream), progress, reading, share)
            reading.wholly_verified_at = progress.wholly_verified_at
            if progress.verified:
                reading.verified_from_seq, reading.verified_to_seq = progress.verified[-1]
