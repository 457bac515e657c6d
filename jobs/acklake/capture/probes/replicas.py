"""Reads a range of one stream, with no consumer: from each replica by traced direct get, or else from its leader."""

import base64
import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nats.aio.msg import Msg

from acklake.capture.probes.session import CannotRead, Failure, Session
from acklake.capture.probes.streams import SeenStream
from acklake.model.readings import id_digest, message_digest

BATCH_MESSAGES = 1000
BATCH_BYTES = 1 << 20
# Direct get picks a replica at random. This many tries for each miss a sound one about once in 50,000 reads.
TRIES_PER_REPLICA = 10
NO_MESSAGE_FOUND, NO_STREAM_FOUND = 10037, 10059
NOT_REACHED = "the login reaches no such stream; check that it is in the stream's account"
_ADDED_HEADERS = {
    f"Nats-{name}" for name in ("Stream", "Subject", "Sequence", "Time-Stamp", "Num-Pending", "Last-Sequence")
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Message(NamedTuple):
    seq: int
    time_ns: int
    digest: bytes  # comparable only with messages that were read in the same way
    payload_digest: str
    message_id: str | None


class Chunk(NamedTuple):
    to_seq: int  # every replica's messages up to here are in it
    messages: dict[str | None, dict[int, Message]]  # by server, or by None for the leader, and by sequence


class Replicas:
    def __init__(self, session: Session, stream: SeenStream, *, needs_all: bool = True) -> None:
        """Without `needs_all`, a replica that serves no direct gets is left out, and listed in `silent`."""
        self.session = session
        self.needs_all = needs_all
        self.silent: set[str] = set()
        self.stream = stream
        self.by_name = stream.why_only_the_leader() is None

    @property
    def batch(self) -> int:
        """How many messages to ask for at once. A small budget must still cover a batch from every replica."""
        if not self.by_name:
            return 1
        state = self.stream.states[0]
        size = (state.bytes or 0) // (state.messages or 1) + 200
        return max(1, min(BATCH_MESSAGES, self._batch_bytes // size))

    @property
    def shortfall(self) -> str | None:
        """Why not every replica was read."""
        if self.silent:
            return f"no direct get reached {', '.join(sorted(self.silent))}, as happens while a replica catches up"
        alone = self.by_name or self.stream.config.num_replicas == 1
        return None if alone else f"only the leader was asked, because {self.stream.why_only_the_leader()}"

    async def read(self, from_seq: int, to_seq: int, most: int | None = None) -> Chunk:
        """The start of the range, and at least one message from each replica that has any in it."""
        most = min(most or self.batch, to_seq - from_seq + 1)
        answers = await self._from_each(from_seq, most) if self.by_name else await self._from_leader(from_seq)
        reached = min((found[-1].seq for found in answers.values() if found), default=to_seq)
        in_range = {server: {m.seq: m for m in found if m.seq <= to_seq} for server, found in answers.items()}
        return Chunk(min(reached, to_seq), in_range)

    async def confirm_identity(self) -> int:
        """After reading: the stream may have been made anew since the snapshot, or be another account's namesake.

        Returns its first sequence by now.
        """
        with self.session.finishing():
            info = await self.session.api(f"STREAM.INFO.{self.stream.name}")
        _raise_error(info)
        if datetime.fromisoformat(info["created"]) != self.stream.created:
            raise Failure("the login reaches another stream of this name; it is new, or in another account")
        return int(info["state"]["first_seq"])

    @property
    def _batch_bytes(self) -> int:
        return max(1, min(BATCH_BYTES, self.session.bytes_left // (TRIES_PER_REPLICA * len(self.stream.replicas))))

    async def _from_each(self, seq: int, most: int) -> dict[str | None, list[Message]]:
        answers: dict[str | None, list[Message]] = {}
        request = json.dumps({"seq": seq, "batch": most, "max_bytes": self._batch_bytes}).encode()
        for _ in range(TRIES_PER_REPLICA * len(self.stream.replicas)):
            batch = _TracedBatch(self.stream.name)
            await self.session.exchange(f"$JS.API.DIRECT.GET.{self.stream.name}", request, batch.take, traced=True)
            if batch.problem or batch.server not in self.stream.replicas:
                raise Failure(batch.problem or f"{batch.server} answered, which the snapshot shows no replica on")
            answers[batch.server] = batch.messages
            if answers.keys() | self.silent == self.stream.replicas.keys():
                break
        self.silent |= {server for server in self.stream.replicas if server not in answers}
        if self.silent and self.needs_all:
            raise CannotRead(self.shortfall)
        return {server: answers[server] for server in sorted(self.stream.replicas.keys() - self.silent)}

    async def _from_leader(self, seq: int) -> dict[str | None, list[Message]]:
        reply = await self.session.api(f"STREAM.MSG.GET.{self.stream.name}", {"seq": seq, "next_by_subj": ">"})
        only = next(iter(self.stream.replicas)) if self.stream.config.num_replicas == 1 else None
        if reply.get("error", {}).get("err_code") == NO_MESSAGE_FOUND:
            return {only: []}
        _raise_error(reply)
        found = reply["message"]
        headers, payload = (base64.b64decode(found.get(part) or "") for part in ("hdrs", "data"))
        named = re.search(rb"\r\nNats-Msg-Id: *(.*?) *\r\n", headers)
        message_id = named[1].decode(errors="replace") if named else None
        return {only: [_message(found["seq"], found["time"], found["subject"], headers, payload, message_id)]}


@dataclass
class _TracedBatch:
    """One replica's reply. Each server on the way sends a trace, and the one that did not pass it on answered."""

    stream: str
    server: str | None = None
    messages: list[Message] = field(default_factory=list)
    ended: bool = False
    problem: str | None = None

    def take(self, message: Msg) -> bool:
        headers = message.headers or {}
        if message.subject.endswith(".trace"):
            with suppress(ValueError, KeyError, TypeError):
                trace = json.loads(message.data)
                self.server = self.server if trace.get("hops") else trace["server"]["name"]
        elif "Nats-Sequence" in headers and headers.get("Nats-Stream") == self.stream:
            own = repr(sorted(item for item in headers.items() if item[0] not in _ADDED_HEADERS)).encode()
            seq, time, subject = (headers[f"Nats-{name}"] for name in ("Sequence", "Time-Stamp", "Subject"))
            self.messages.append(_message(int(seq), time, subject, own, message.data, headers.get("Nats-Msg-Id")))
        elif headers.get("Status") in ("204", "404"):
            self.ended = True
        elif headers.get("Status") == "503":
            self.problem = NOT_REACHED
        else:
            self.problem = "a reply to a direct get was not from this stream, as when a mirror answers for it"
        return bool(self.problem or (self.ended and self.server))


def _message(seq: int, time: str, subject: str, headers: bytes, payload: bytes, message_id: str | None) -> Message:
    time_ns = (datetime.fromisoformat(time) - _EPOCH) // timedelta(microseconds=1) * 1000
    payload_digest = hashlib.sha256(payload)
    digest = message_digest(time_ns, subject.encode(errors="replace"), headers + payload_digest.digest())
    return Message(seq, time_ns, digest, payload_digest.hexdigest(), id_digest(message_id) if message_id else None)


def _raise_error(reply: dict[str, dict[str, object]]) -> None:
    if error := reply.get("error"):
        is_absent = error.get("err_code") == NO_STREAM_FOUND
        raise Failure(NOT_REACHED if is_absent else f"JetStream says {error.get('description')!r}")
