"""Saved monitoring replies, pastes and audit archives, as snapshot captures."""

import re
from collections.abc import Iterator
from pathlib import Path

from acklake.capture import jetstream, names, streaming
from acklake.capture.listing import memberships
from acklake.capture.saved import audit
from acklake.capture.saved.pastes.assembly import paste_captures
from acklake.capture.saved.pastes.paste import Paste
from acklake.capture.saved.rounds import Round, group_by, into_rounds
from acklake.capture.saved.saved_file import SavedFile, Sighting, read_saved_file
from acklake.capture.saved.streaming_pages import streaming_sightings
from acklake.capture.saved.unread import say_passed_over
from acklake.capture.snapshot import snapshot_capture
from acklake.lake.raw import Capture, Reject

_COMPANION = re.compile(r"healthz|raftz|connz|routez|accountz|truth|readme|\.log\b", re.IGNORECASE)
_SERVER_IN_FILE_NAME = re.compile(r"(.+?)[._-](?:jsz|channelsz)\b", re.IGNORECASE)
_NOT_NEEDED = "the rules need nothing of it"
_ALONE = f"it describes a server and none of its streams; save http://HOST:8222/{jetstream.JSZ_QUERY} beside it"


def read_snapshots(
    files: list[Path], cluster: str | None, *, named: set[Path], beside_stores: bool = False
) -> Iterator[Capture]:
    """Every snapshot in the files. One of no use is a reject if the user `named` it, and is listed otherwise."""
    archives = list(filter(audit.is_audit_archive, files))
    saved = [read_saved_file(path) for path in files if path not in archives]
    sightings = [sighting for file in saved for sighting in file.sightings] + streaming_sightings(saved)
    passed_over: list[Reject] = []
    pasted = _without_parts_of(sightings, [paste for file in saved for paste in file.pasted], passed_over)
    _name_servers(sightings, saved)
    for path in archives:
        yield from audit.read_audit_archive(path, cluster)
    for found in into_rounds(sightings, one_cluster=cluster is not None):
        yield _round_capture(found, cluster)
    totals = [each for file in saved for each in file.totals]
    yield from paste_captures(pasted, totals, cluster, passed_over)
    beside_evidence = bool(beside_stores or archives or sightings or pasted or totals)
    for file in saved:
        unused = file.why_unread or (_ALONE if file.identities and not beside_evidence else None)
        if not unused:
            passed_over += file.passed_over
        elif beside_evidence and _COMPANION.search(file.path.name):
            passed_over.append(Reject(source=file.path.name, reason=_NOT_NEEDED))
        else:
            (file.rejects if file.path in named else passed_over).append(Reject(source=file.path.name, reason=unused))
        if file.rejects:
            yield Capture("unreadable", "file", cluster, rejects=tuple(file.rejects))
    say_passed_over(passed_over)


def _without_parts_of(sightings: list[Sighting], pasted: list[Paste], passed_over: list[Reject]) -> list[Paste]:
    """An unpacked audit archive has each replica twice: in its server's reply, and in a file of its own."""
    accounts = (account for each in sightings if each.record.jsz for account in each.record.jsz.account_details)
    listed = {(stream.name, stream.created) for account in accounts for stream in account.stream_detail}
    parts = [each for each in pasted if not each.from_leader and each.stream.created]
    parts = [each for each in parts if (each.stream.name, each.stream.created) in listed]
    passed_over += [part.reject("it is a part of a /jsz, and a whole one lists its stream") for part in parts]
    left_out = set(parts)
    return [paste for paste in pasted if paste not in left_out]


def _round_capture(sightings: Round, cluster: str | None) -> Capture:
    records = [sighting.record for sighting in sightings]
    rejects = [sighting.reject for sighting in sightings if sighting.reject]
    if not any(record.jsz for record in records):
        rejects = [each.reject or Reject(source=each.path.name, reason=str(each.record.error)) for each in sightings]
        return Capture("unreadable", "file", cluster, rejects=tuple(rejects))
    streaming.link_nodes(records)
    return snapshot_capture(records, source="file", cluster=cluster, rejects=rejects)


def _name_servers(sightings: list[Sighting], saved: list[SavedFile]) -> None:
    """By the /varz of the same run of the server, else by its peers, else by the file's name, else by its id."""
    anywhere = {identity.server_id: identity for file in saved for identity in file.identities}
    nearby = {(file.path.parent, identity.server_id): identity for file in saved for identity in file.identities}
    for each in sightings:
        if each.server_id in anywhere:
            jetstream.identify(each.record, nearby.get((each.path.parent, each.server_id), anywhere[each.server_id]))
    for folder in (*group_by(sightings, lambda each: each.path.parent).values(), sightings):
        names.name_from_peers([each.record for each in folder])
    by_id = {each.server_id: each.record.server for each in sightings if each.server_id and each.record.server}
    known = names.peer_names([each.record for each in sightings]) | set(by_id.values())
    for each in sightings:
        each.record.server = each.record.server or by_id.get(each.server_id or "") or _name_from_path(each, known)
        if each.record.jsz and not each.record.jsz.meta_cluster:
            names.rename_unnamed(each.record, names.UNNAMED)


def _name_from_path(sighting: Sighting, known: set[str]) -> str:
    path = sighting.path.absolute()
    # The peers that it lists are other servers.
    listed = {peer for group in memberships(sighting.record) for peer in group.peers}
    if name := names.name_in(path.name, known - listed) or names.name_in(path.parent.name, known - listed):
        return name
    match = _SERVER_IN_FILE_NAME.match(path.name)
    return match[1] if match and match[1] not in listed else sighting.server_id or path.name
