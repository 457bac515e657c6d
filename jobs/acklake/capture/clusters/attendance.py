"""How much of a cluster a live capture saw. The meta group tells how many servers there are, whoever was asked."""

from collections.abc import Sequence
from dataclasses import dataclass

from acklake.capture.clusters.parts import meta_size
from acklake.capture.snapshot import UNKNOWN_PEER
from acklake.model.snapshot import ServerRecord
from acklake.text.words import counted


@dataclass(frozen=True)
class Attendance:
    answered: int
    expected: int
    absence: str | None  # of servers that have no record at all, with the fix
    lacks_urls: bool  # some of them run, as far as their peers know, and were not asked


def attendance(records: Sequence[ServerRecord]) -> Attendance:
    metas = {record.server: record.jsz.meta_cluster for record in records if record.jsz and record.jsz.meta_cluster}
    # A follower can go on listing a peer that was removed.
    leaders = [record for record in records if record.server in metas and metas[record.server].leader == record.server]
    expected = max(len(records), meta_size(leaders or records))
    answered = sum(record.jsz is not None for record in records)
    if not (absent := expected - len(records)):
        return Attendance(answered, expected, None, lacks_urls=False)
    peers = [peer for record in leaders or records if record.server in metas for peer in metas[record.server].replicas]
    names = {peer.name for peer in peers if not peer.name.startswith(UNKNOWN_PEER)} - {each.server for each in records}
    who = counted(absent, "server") + (f" ({', '.join(sorted(names))})" if len(names) == absent else "")
    if not all((record.address or "").startswith("http") for record in records):
        absence = f"The meta group has {who} from which no reply came. Check that each runs and has its routes."
        return Attendance(answered, expected, absence, lacks_urls=False)
    fix = "Give every server's monitoring URL, or a name that leads to them all, or use the system account."
    absence = f"The meta group has {who} with no URL. {fix}"
    offline = {peer.name for peer in peers if peer.offline}
    return Attendance(answered, expected, absence, lacks_urls=absent > len(offline))
