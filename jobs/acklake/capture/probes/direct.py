"""One traced direct get: who answered it, and with which messages."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nats.aio.msg import Msg

from acklake.capture.probes.session import Failure, Session
from acklake.model.readings import id_digest, message_digest

NOT_REACHED = "the login reaches no such stream; check that it is in the stream's account"
_NOT_UNDERSTOOD = "a direct get was refused, or not answered by a stream; check what else listens on $JS.API.DIRECT.GET"
_ADDED_HEADERS = {
    f"Nats-{name}" for name in ("Stream", "Subject", "Sequence", "Time-Stamp", "Num-Pending", "Last-Sequence")
}
_CLIENT = 0  # the kind of connection, in a trace
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Message(NamedTuple):
    seq: int
    time_ns: int
    digest: bytes  # comparable only with messages that were read in the same way
    payload_digest: str
    message_id: str | None


@dataclass
class Answer:
    """Each server on the way sends a trace, and the one that did not pass the request on answered."""

    stream: str
    is_batch: bool
    server: str = ""
    server_id: str = ""
    messages: list[Message] = field(default_factory=list)
    mirror: str | None = None  # the one that answered in the stream's place. "Not found" never says who did.
    is_overheard: bool = False  # the request came to `server` for a subscriber, so another may have answered
    ended: bool = False
    problem: str | None = None

    def take(self, message: Msg) -> bool:
        headers = message.headers or {}
        if message.subject.endswith(".trace"):
            with suppress(ValueError, KeyError, TypeError):
                if not (trace := json.loads(message.data)).get("hops"):
                    self.server, self.server_id = trace["server"]["name"], trace["server"]["id"]
                    ingress, *others = trace["events"]
                    self.is_overheard = ingress["kind"] != _CLIENT and any(event["type"] == "eg" for event in others)
        elif "Nats-Sequence" in headers and "Nats-Stream" in headers:
            if headers["Nats-Stream"] == self.stream:
                own = repr(sorted(item for item in headers.items() if item[0] not in _ADDED_HEADERS)).encode()
                seq, time, subject = (headers[f"Nats-{name}"] for name in ("Sequence", "Time-Stamp", "Subject"))
                self.messages.append(digested(int(seq), time, subject, own, message.data, headers.get("Nats-Msg-Id")))
            else:
                self.mirror = headers["Nats-Stream"]
            self.ended = not self.is_batch
        elif headers.get("Status") in ("204", "404"):
            self.ended = True
        else:
            self.problem = NOT_REACHED if headers.get("Status") == "503" else _NOT_UNDERSTOOD
        return bool(self.problem or (self.ended and self.server))


async def direct_get(session: Session, stream: str, seq: int, most: int = 1, most_bytes: int = 0) -> Answer:
    """Up to `most` messages from `seq` on, from whoever answers. It is one message unless a batch is safe."""
    guard = session.batch_guard
    if most > 1 and not guard.objection and not guard.has_heard:
        await direct_get(session, stream, seq)
    answer = Answer(stream, is_batch=most > 1 and not guard.objection)
    request = {"batch": most, "max_bytes": most_bytes} if answer.is_batch else {"next_by_subj": ">"}
    payload = json.dumps({"seq": seq, **request}).encode()
    await session.exchange(stream, f"$JS.API.DIRECT.GET.{stream}", payload, answer.take, traced=True)
    if answer.problem:
        raise Failure(answer.problem)
    guard.hear(answer.server, answer.server_id)
    return answer


def digested(seq: int, time: str, subject: str, headers: bytes, payload: bytes, message_id: str | None) -> Message:
    time_ns = (datetime.fromisoformat(time) - _EPOCH) // timedelta(microseconds=1) * 1000
    payload_digest = hashlib.sha256(payload)
    digest = message_digest(time_ns, subject.encode(errors="replace"), headers + payload_digest.digest())
    return Message(seq, time_ns, digest, payload_digest.hexdigest(), id_digest(message_id) if message_id else None)
