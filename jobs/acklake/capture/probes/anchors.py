"""Anchors: a sequence whose time an earlier snapshot showed. Another time there proves a rollback."""

from collections.abc import Sequence
from datetime import datetime

from acklake.capture.probes.direct import Message
from acklake.capture.probes.progress import Anchor, StreamProgress
from acklake.capture.probes.replicas import Replicas
from acklake.capture.probes.session import CannotRead
from acklake.capture.probes.streams import SeenStream
from acklake.model.readings import Copy, Reading, Span, State, time_of

KEPT_ANCHORS = 12
GONE = "retention or a delete has removed the anchor's message; capture more often, or set canary = true"


async def check_anchors(replicas: Replicas, progress: StreamProgress, reading: Reading) -> None:
    """Look for every anchor that waits. One that the stream has not reached again goes on waiting."""
    stream = replicas.stream
    if stream.config.storage == "memory" and stream.last_start:  # a restart empties it, and that is no fault
        progress.anchors = [anchor for anchor in progress.anchors if anchor.time > stream.last_start]
    due = [anchor for anchor in progress.anchors if anchor.seq <= stream.head]
    if not due:
        raise CannotRead("no earlier capture gives an anchor that the stream has reached; a later capture will")
    confirmed, spans = list(progress.confirmed), []
    for anchor in due:
        copies = await _look_for(replicas, anchor)
        replaced = [copy for copy in copies if copy.state == "replaced"]
        spans += [await _lost_range(replicas, anchor, copy, confirmed) for copy in replaced]
        if others := [copy for copy in copies if copy.state != "replaced"]:
            spans.append(Span(from_seq=anchor.seq, to_seq=anchor.seq, messages=1, copies=others))
        if replaced:
            lowest = min(span.from_seq for span in spans if span.copies[0].state == "replaced")
            confirmed = [older for older in confirmed if older.seq < lowest]
        elif any(copy.state == "held" for copy in copies) and anchor not in confirmed:
            confirmed.append(anchor)
    if was_asked := not all(_is_tip(stream, anchor) for anchor in due):
        await replicas.confirm_identity()

    if not replicas.silent or any(copy.state == "replaced" for span in spans for copy in span.copies):
        progress.anchors = [anchor for anchor in progress.anchors if anchor not in due]
    progress.confirmed = confirmed[-KEPT_ANCHORS:]
    reading.spans = spans
    states = {copy.state for span in spans for copy in span.copies}
    if "replaced" in states:
        progress.verified = []
    if not states & {"held", "replaced"}:
        raise CannotRead(GONE)
    reading.reason = replicas.shortfall if was_asked else None
    reading.outcome = "partly_read" if reading.reason else "read"


def drop_anchor(stream: SeenStream, progress: StreamProgress) -> None:
    """Note the stream's newest message, unless its replicas disagree on it."""
    times = {state.last_ts for state in stream.states if state.last_seq == stream.head and state.messages}
    if not stream.is_one_stream or len(times) != 1 or not (time := times.pop()):
        return
    if (anchor := Anchor(seq=stream.head, time=time)) not in progress.anchors:
        # While nothing can be read, the oldest stay: they are from before whatever went wrong.
        progress.anchors = [*progress.anchors[: KEPT_ANCHORS - 1], anchor]


def _is_tip(stream: SeenStream, anchor: Anchor) -> bool:
    return all((state.last_seq, state.last_ts) == (anchor.seq, anchor.time) for state in stream.states)


async def _look_for(replicas: Replicas, anchor: Anchor) -> list[Copy]:
    stream = replicas.stream
    if _is_tip(stream, anchor):  # an idle stream's snapshot answers for it
        return [Copy(server=server, state="held", last_ts=anchor.time) for server in sorted(stream.replicas)]
    chunk = await replicas.read(anchor.seq, anchor.seq)
    times = {server: _time(found.get(anchor.seq)) for server, found in chunk.messages.items()}

    def state(server: str | None, time: datetime | None) -> State:
        if time is None:
            return stream.absence(server, anchor.seq)
        # An older message beside the anchor's own was there first: the anchor came from a replica that had gone back.
        return "held" if time == anchor.time or (time < anchor.time and anchor.time in times.values()) else "replaced"

    return [Copy(server=server, state=state(server, time), last_ts=time) for server, time in times.items()]


async def _lost_range(replicas: Replicas, anchor: Anchor, copy: Copy, older: Sequence[Anchor]) -> Span:
    """From the newest older anchor that still stands, halve the way to the first message written after the anchor."""

    async def next_from(seq: int) -> Message | None:
        chunk = await replicas.read(seq, anchor.seq, most=1)
        if copy.server not in chunk.messages:
            raise CannotRead(replicas.shortfall)
        return next(iter(chunk.messages[copy.server].values()), None)

    def is_old(message: Message | None) -> bool:
        return message is not None and (_time(message) or anchor.time) <= anchor.time

    low, high, is_exact = 1, anchor.seq, False
    try:
        for earlier in sorted((a for a in older if a.seq < anchor.seq), key=lambda a: a.seq, reverse=True):
            found = await next_from(earlier.seq)
            if found and (found.seq, _time(found)) == (earlier.seq, earlier.time):
                low = earlier.seq + 1
                break
        # A clock that was set back leaves only the anchors to go by.
        if copy.last_ts and copy.last_ts > anchor.time:
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if is_old(await next_from(middle)) else (low, middle)
            # Removed messages before the first new one may have been old or new.
            if (found := await next_from(low)) and not is_old(found):
                low, is_exact = found.seq, True
    except CannotRead:
        pass  # the rollback is proven all the same
    return Span(from_seq=low, to_seq=anchor.seq, messages=anchor.seq - low + 1 if is_exact else None, copies=[copy])


def _time(message: Message | None) -> datetime | None:
    return time_of(message.time_ns) if message else None
