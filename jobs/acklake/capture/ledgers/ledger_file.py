"""Publishers' ledgers as captures. The same acks give the same bytes, however they were saved."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from acklake.capture.ledgers.reading import Entry, Ledger, is_ledger, read_entries, read_ledger
from acklake.capture.ledgers.values import LedgerAck
from acklake.capture.snapshot import packed_lines
from acklake.errors import AcklakeError, FormatError
from acklake.lake.raw import ACKS_FILE, Capture, Reject
from acklake.model.readings import Ack
from acklake.text.decoding import decode_text, read_start
from acklake.text.documents import MAX_DOCUMENT_BYTES, TOO_LARGE
from acklake.text.words import readable

log = logging.getLogger(__name__)

SNIFF_BYTES = 2 * 2**20  # a line can hold a payload, and a payload can have 1 MB


def is_ledger_file(path: Path) -> bool:
    try:
        return is_ledger(decode_text(read_start(path, SNIFF_BYTES)[0]))
    except (FormatError, OSError):
        return False


def ledger_capture(path: Path, cluster: str | None) -> Capture:
    name = readable(path.name)
    text, intact = _text_of(path)
    ledger = read_ledger(text)
    rejects = tuple(_rejects(name, ledger, intact=intact))
    if not ledger.acks:
        empty = Reject(source=name, reason="it is a ledger with no ack in it; check the program that writes it")
        return Capture("unreadable", "file", cluster, rejects=rejects or (empty,))
    if ledger.zoneless:
        log.warning("%s has times without a zone, which are read as UTC.", name)
    acks = sorted(_with_accounts(ledger.acks))
    return Capture(
        kind="ledger",
        source="file",
        cluster=cluster,
        captured_at=max(ack.time for ack in acks),
        files={ACKS_FILE: packed_lines(map(_record, acks))},
        details={"streams": list(_streams(acks, ledger.zoneless))},
        rejects=rejects,
    )


def ledger_entries(path: Path, rejects: list[Reject]) -> Iterator[Entry]:
    """Its acks with their lines. Those that cannot be read are added to `rejects`."""
    name, faults = readable(str(path)), Ledger()
    try:
        text, intact = _text_of(path)
    except (FormatError, OSError) as error:
        raise AcklakeError(f"Cannot read {name}: {error.strerror if isinstance(error, OSError) else error}.") from None
    if not is_ledger(text[:SNIFF_BYTES]):
        raise AcklakeError(
            f"{name} is no ledger: its first lines name no stream and sequence. Unpack an archive first."
        )
    yield from (entry._replace(file=name) for entry in read_entries(text, faults))
    rejects += _rejects(name, faults, intact=intact)


def _text_of(path: Path) -> tuple[str, bool]:
    data, intact = read_start(path, MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise FormatError(f"{TOO_LARGE}; split the ledger into several files")
    return decode_text(data), intact


def _rejects(source: str, ledger: Ledger, *, intact: bool) -> Iterator[Reject]:
    yield from (Reject(source=source, reason=reason, line=line) for line, reason in ledger.bad_lines)
    if unlisted := ledger.bad_count - len(ledger.bad_lines):
        yield Reject(source=source, reason=f"{unlisted:,} more lines could not be read")
    elif not intact:
        yield Reject(source=source, reason="its gzip data is cut off or damaged, and was read as far as that")


def _with_accounts(acks: set[LedgerAck]) -> set[LedgerAck]:
    """An ack without an account takes the only one that the ledger names for its stream."""
    named: defaultdict[str, set[str]] = defaultdict(set)
    for ack in acks:
        if ack.account:
            named[ack.stream].add(ack.account)
    only = {stream: accounts.pop() for stream, accounts in named.items() if len(accounts) == 1}
    return {ack._replace(account=only[ack.stream]) if ack.stream in only and not ack.account else ack for ack in acks}


def _record(ack: LedgerAck) -> Ack:
    return Ack(**{name: value for name, value in ack._asdict().items() if value})


def _streams(acks: list[LedgerAck], zoneless: set[str]) -> Iterator[dict[str, Any]]:
    """The ledger's rows of `ledgers`, with which a run plans before it starts Spark."""
    for (account, stream), group in groupby(acks, lambda ack: (ack.account, ack.stream)):
        of_stream = list(group)
        yield {
            "account": account or None,
            "stream": stream,
            "acks": len(of_stream),
            "from_seq": of_stream[0].seq,
            "to_seq": of_stream[-1].seq,
            "first_acked_at": min(ack.time for ack in of_stream).isoformat(),
            "last_acked_at": max(ack.time for ack in of_stream).isoformat(),
            "has_zone": stream not in zoneless,
        }
