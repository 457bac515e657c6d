"""The one shape to which every kind of paste is read."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from acklake.lake.raw import Reject
from acklake.model.snapshot import Consumer, Stream, StreamState

UNKNOWN = "unknown"  # the account, which most pastes do not tell; or the stream, if the title was trimmed
EVERY_REPLICA = "nats server request jsz --all"


@dataclass(eq=False)
class Paste:
    """One server's figures of a stream, or of one of its consumers. An empty name is one that it does not tell."""

    stream: Stream
    consumer: Consumer | None = None  # with it, `stream` has only what the consumer's paste tells
    server: str = ""
    account: str = UNKNOWN
    account_id: str | None = None
    product: str = "jetstream"
    version: str | None = None
    now: datetime | None = None
    is_text: bool = False  # its times are in whole seconds
    has_local_times: bool = False
    from_leader: bool = True  # only a leader answers a request for info
    lists_peers: bool = True  # if it has a `cluster` at all
    subjects: str = ""  # as the text lists them. They tell untitled streams apart, and are not stored
    idle_s: float | None = None  # since the consumer's last delivery
    place: int = 0  # among all, in the order in which they were taken
    path: Path = Path()
    line: int = 1
    heading: str = ""  # the last thing that a person wrote above it
    stage: int | None = None  # 0 under the word "before", and 1 under "after"
    printed_at: datetime | None = None  # by a prefix of its first line

    @property
    def subject(self) -> tuple[str, str]:
        return self.account, self.stream.name

    def reject(self, reason: str) -> Reject:
        return Reject(source=self.path.name, line=self.line, reason=reason)


@dataclass
class Totals:
    """What `nats server report jetstream` tells."""

    cluster: str | None = None
    streams: dict[str, int] = field(default_factory=dict)  # by server
    offline: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)


def stream_called(name: str) -> Stream:
    """One of which no figure is known."""
    return Stream(name=name, state=StreamState(num_deleted=None))
