"""Adds what the probes read to a live snapshot, and carries their progress from one capture to the next."""

import gzip
import hashlib
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from pydantic import ValidationError

from acklake.capture.probes import canary
from acklake.capture.probes.account import probe_account
from acklake.capture.probes.progress import Lead, Progress, StreamProgress
from acklake.capture.snapshot import SnapshotCapture, with_readings
from acklake.lake.raw import ACKS_FILE
from acklake.lake.state import all_state, delete_state, get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.model.readings import Ack, Reading
from acklake.settings import Cluster, Probe

LEDGERS_AT_ONCE = 10


class Probing:
    """Make it before the snapshot is taken: only acks that were given by then can be held against its counters."""

    def __init__(self, storage: Storage, name: str | None, cluster: Cluster) -> None:
        self.storage = storage
        self.name = name
        self.cluster = cluster
        self.readings: list[Reading] = []
        waiting = all_state(storage, "unchecked_ledgers") if cluster.probes else []
        self._ledger_ids = sorted(ledger["capture_id"] for ledger in waiting if ledger.get("cluster") == name)
        self._progress = {probe.account: self._load(probe.account) for probe in cluster.probes}

    def look_for(self, leads: Sequence[Lead], canary_acks: Mapping[str, Sequence[Ack]]) -> None:
        """Add what a watcher has seen since the last capture. The canary's acks are by the probe's account."""
        for probe in self.cluster.probes:
            streams = self._progress[probe.account].streams
            for lead in (lead for lead in leads if probe.anchors and probe.account in lead.accounts):
                known = streams.get(lead.stream)
                if not (known and known.identity and known.identity.shares_a_mark(lead.identity)):
                    known = streams[lead.stream] = StreamProgress(identity=lead.identity)
                if lead.anchor not in (*known.anchors, *known.confirmed):
                    known.anchors.append(lead.anchor)
            if known := streams.get(canary.STREAM):
                acks = [*known.canary_acks, *canary_acks.get(probe.account, ())]
                known.canary_acks = acks[-canary.KEPT_ACKS :]

    def read(self, capture: SnapshotCapture) -> SnapshotCapture:
        servers = capture.servers if self.cluster.probes else []
        if not any(server.jsz for server in servers):
            return capture
        acks = cache(self._acks)

        def read_account(probe: Probe) -> list[Reading]:
            progress = self._progress[probe.account]
            due = [ledger_id for ledger_id in self._ledger_ids if not progress.has_finished(ledger_id)]
            ledgers = {ledger_id: acks(ledger_id) for ledger_id in due[:LEDGERS_AT_ONCE]}
            return probe_account(self.cluster, probe, servers, progress, ledgers)

        # All at once, so that slow accounts together take no longer than one.
        with ThreadPoolExecutor(len(self.cluster.probes)) as pool:
            self.readings = [
                reading for readings in pool.map(read_account, self.cluster.probes) for reading in readings
            ]
        return with_readings(capture, self.readings)

    def save(self) -> None:
        """Call it once the capture has landed, so that a crash in between only reads the same again."""
        everyone = self._progress.values()
        finished = [
            ledger_id for ledger_id in self._ledger_ids if all(done.has_finished(ledger_id) for done in everyone)
        ]
        for ledger_id in finished:
            delete_state(self.storage, "unchecked_ledgers", ledger_id)
        for account, progress in self._progress.items():
            progress.ledgers = {key: progress.ledgers[key] for key in progress.ledgers if key not in finished}
            put_state(self.storage, "probes", self._key(account), progress.model_dump(exclude_defaults=True))

    def _load(self, account: str) -> Progress:
        with suppress(ValidationError):
            return Progress.model_validate(get_state(self.storage, "probes", self._key(account)) or {})
        return Progress()

    def _key(self, account: str) -> str:
        return hashlib.sha256(repr((self.name, account)).encode()).hexdigest()[:16]

    def _acks(self, ledger_id: str) -> Sequence[Ack]:
        """None of a ledger that is gone or damaged, which `run` reports."""
        packed = self.storage.read(f"raw/{ledger_id}/{ACKS_FILE}") or b""
        with suppress(OSError, EOFError, ValueError, zlib.error):
            return [Ack.model_validate_json(line) for line in gzip.decompress(packed).splitlines()]
        return []
