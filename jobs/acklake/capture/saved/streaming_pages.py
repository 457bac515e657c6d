"""Joins saved NATS Streaming replies: a server's pages of channels, with its serverz and storez nearest in time."""

from collections.abc import Iterator
from dataclasses import dataclass

from acklake.capture import names, streaming
from acklake.capture.saved.rounds import group_by
from acklake.capture.saved.saved_file import SavedFile, Sighting, as_time
from acklake.errors import FormatError
from acklake.lake.raw import Reject
from acklake.model.snapshot import ServerRecord
from acklake.text.documents import Document


@dataclass
class _Reply:
    file: SavedFile
    body: Document

    @property
    def seconds(self) -> float:
        now = as_time(self.body.get("now"))
        return now.timestamp() if now else 0


def streaming_sightings(saved: list[SavedFile]) -> list[Sighting]:
    replies = sorted((_Reply(file, body) for file in saved for body in file.streaming), key=lambda each: each.seconds)
    by_server = group_by(replies, lambda reply: str(reply.body["server_id"]))
    return [sighting for server_id, own in by_server.items() for sighting in _sightings(server_id, own)]


def _sightings(server_id: str, replies: list[_Reply]) -> Iterator[Sighting]:
    by_endpoint = group_by(replies, lambda reply: streaming.endpoint_of(reply.body))
    pages = by_endpoint.get("channelsz", [])
    # A list of names alone is of no use, but no fault either if the full list was saved too.
    pages = [page for page in pages if "names" not in page.body] or pages
    for listing in _listings(pages) or ([[]] if "serverz" in by_endpoint else []):
        first = (listing or by_endpoint["serverz"])[0]
        serverz, storez = (_nearest(by_endpoint.get(endpoint, []), first) for endpoint in ("serverz", "storez"))
        sighting = Sighting(first.file.path, ServerRecord(server=""), server_id, as_time(first.body.get("now")))
        try:
            # Without its serverz, the server may be a node of a cluster, which must be told from the others.
            unnamed = names.UNNAMED if serverz else ""
            bodies = [page.body for page in listing]
            sighting.record = streaming.reduce_streaming(serverz, bodies, storez, unnamed=unnamed)
        except FormatError as error:
            sighting.reject = first.file.reject(error)
            sighting.record.error = sighting.reject.reason
        if sighting.record.error == streaming.NO_CHANNELS:
            sighting.reject = Reject(source=first.file.path.name, reason=streaming.NO_CHANNELS)
        yield sighting


def _listings(pages: list[_Reply]) -> list[list[_Reply]]:
    """A new listing starts where an offset comes again."""
    listings: list[list[_Reply]] = []
    for page in pages:
        current = listings[-1] if listings else []
        if any(page.body == earlier.body for earlier in current):
            continue
        if current and all(page.body.get("offset") != earlier.body.get("offset") for earlier in current):
            current.append(page)
        else:
            listings.append([page])
    return listings


def _nearest(replies: list[_Reply], to: _Reply) -> Document | None:
    return min(replies, key=lambda reply: abs(reply.seconds - to.seconds)).body if replies else None
