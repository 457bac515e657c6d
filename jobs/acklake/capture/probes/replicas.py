"""Reads a range of one stream, with no consumer: from each replica by traced direct get, or else from its leader."""

import base64
import re
from collections import defaultdict
from typing import NamedTuple

from acklake.capture.probes.direct import NOT_REACHED, Message, digested, direct_get
from acklake.capture.probes.identity import Identity
from acklake.capture.probes.session import CannotRead, Failure, Session
from acklake.capture.probes.streams import SeenStream
from acklake.model.snapshot import Stream

# From 2.12 a replica takes no writes while it serves a batch.
BATCH_MESSAGES = 100
BATCH_BYTES = 128 << 10
# Direct get picks a replica or a mirror at random. This many tries for each miss a sound one about once in 50,000.
TRIES_PER_REPLICA = 10
NO_MESSAGE_FOUND, NO_STREAM_FOUND = 10037, 10059
_SILENT = (
    "no direct get reached {servers}, as happens while a replica catches up; "
    "if it lasts, point the probe's urls at the stream's own servers"
)
_OVERHEARD = (
    "a client subscribes to the direct gets, which hides whether {servers} answered; "
    "end that subscription, or point the probe's urls at that client's server"
)
_UNCLEAR = (
    "on {servers} the replica or a mirror beside it found no message, and the answer does not say which; "
    "if it lasts, import the store files, or place the mirror on other servers"
)


class Chunk(NamedTuple):
    to_seq: int  # every replica's messages up to here are in it
    messages: dict[str | None, dict[int, Message]]  # by server, or by None for the leader, and by sequence


class Replicas:
    def __init__(self, session: Session, stream: SeenStream, *, needs_all: bool = True) -> None:
        """Without `needs_all`, a replica that serves no direct gets is left out, and listed in `silent`."""
        if why := stream.why_unreadable():
            raise CannotRead(why)
        if stream.name in session.timed_out:
            raise CannotRead(session.timed_out[stream.name])
        self.session = session
        self.needs_all = needs_all
        self.silent: dict[str, str] = {}  # by server: why
        self.stream = stream
        self.by_name = stream.why_only_the_leader() is None
        self._tries = TRIES_PER_REPLICA * (len(stream.replicas) + sum(map(len, stream.mirrors.values())))

    @property
    def batch(self) -> int:
        """How many messages to ask for at once. A small budget must still cover a batch from every replica."""
        if not self.by_name or self.session.batch_guard.objection:
            return 1
        state = self.stream.states[0]
        size = (state.bytes or 0) // (state.messages or 1) + 200
        return max(1, min(BATCH_MESSAGES, self._batch_bytes // size))

    @property
    def shortfall(self) -> str | None:
        """Why not every replica was read."""
        if self.silent:
            why = self.silent[min(self.silent)]
            return why.format(servers=", ".join(sorted(server for server in self.silent if self.silent[server] == why)))
        alone = self.by_name or self.stream.config.num_replicas == 1
        return None if alone else f"only the leader was asked, because {self.stream.why_only_the_leader()}"

    async def read(self, from_seq: int, to_seq: int, most: int | None = None) -> Chunk:
        """The start of the range, and at least one message from each replica that has any in it."""
        most = min(most or self.batch, to_seq - from_seq + 1)
        answers = await (self._from_each(from_seq, to_seq, most) if self.by_name else self._from_leader(from_seq))
        reached = min((found[-1].seq for found in answers.values() if found), default=to_seq)
        in_range = {server: {m.seq: m for m in found if m.seq <= to_seq} for server, found in answers.items()}
        return Chunk(min(reached, to_seq), in_range)

    async def confirm_identity(self) -> int:
        """After reading: the stream may have been made anew since the snapshot, or be another account's namesake.

        Returns its first sequence by now.
        """
        with self.session.finishing():
            info = await self.session.api("INFO", self.stream.name)
        _raise_error(info)
        now = Stream.model_validate(info | {"name": self.stream.name})
        if not Identity.of([now]).shares_a_mark(self.stream.identity):
            raise Failure(
                "the login reaches another stream of this name; unless it has just been made anew, "
                "check that the login is in the stream's account"
            )
        return now.state.first_seq or 0

    @property
    def _batch_bytes(self) -> int:
        return max(1, min(BATCH_BYTES, self.session.bytes_left // self._tries))

    async def _from_each(self, seq: int, to_seq: int, most: int) -> dict[str | None, list[Message]]:
        stream = self.stream
        answers: dict[str, list[Message]] = {}
        # By server: its mirrors that have shown a message here, and so cannot be who says "not found".
        mirrors_with_more: dict[str, set[str]] = defaultdict(set)
        unclear: set[str] = set()
        why_silent = _SILENT
        for _ in range(self._tries):
            answer = await direct_get(self.session, stream.name, seq, most, self._batch_bytes)
            if answer.is_overheard and len(stream.replicas) == 1 and not stream.mirrors:
                (answer.server,) = stream.replicas
            elif answer.is_overheard:
                why_silent = _OVERHEARD
                continue
            if answer.mirror:
                mirrors_with_more[answer.server].add(answer.mirror)
            elif answer.server not in stream.replicas:
                if answer.messages:
                    raise Failure(
                        f"{answer.server} answered, which the snapshot shows no replica on; "
                        "unless the stream is being moved, check the probe's urls and login"
                    )
            elif (
                answer.messages
                or stream.mirrors.get(answer.server, set()) <= mirrors_with_more[answer.server]
                or stream.ends_before(answer.server, seq)
            ):
                answers[answer.server] = answer.messages
            else:
                unclear.add(answer.server)
            if answers.keys() | self.silent.keys() == stream.replicas.keys():
                break
        if not any(found and found[0].seq <= to_seq for found in answers.values()):
            answers = {server: [] for server in unclear} | answers  # nobody has a message, so nobody is singled out
        for server in stream.replicas.keys() - answers.keys():
            self.silent.setdefault(server, _UNCLEAR if server in unclear else why_silent)
        if self.silent and (self.needs_all or self.silent.keys() == stream.replicas.keys()):
            raise CannotRead(self.shortfall)
        return {server: answers[server] for server in sorted(stream.replicas.keys() - self.silent.keys())}

    async def _from_leader(self, seq: int) -> dict[str | None, list[Message]]:
        reply = await self.session.api("MSG.GET", self.stream.name, {"seq": seq, "next_by_subj": ">"})
        only = next(iter(self.stream.replicas)) if self.stream.config.num_replicas == 1 else None
        if reply.get("error", {}).get("err_code") == NO_MESSAGE_FOUND:
            return {only: []}
        _raise_error(reply)
        found = reply["message"]
        headers, payload = (base64.b64decode(found.get(part) or "") for part in ("hdrs", "data"))
        named = re.search(rb"\r\nNats-Msg-Id: *(.*?) *\r\n", headers)
        message_id = named[1].decode(errors="replace") if named else None
        return {only: [digested(found["seq"], found["time"], found["subject"], headers, payload, message_id)]}


def _raise_error(reply: dict[str, dict[str, object]]) -> None:
    if error := reply.get("error"):
        is_absent = error.get("err_code") == NO_STREAM_FOUND
        raise Failure(NOT_REACHED if is_absent else f"JetStream says {error.get('description')!r}")
