"""The canary: acklake's own publisher, on a stream of its own."""

import hashlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime

from acklake.capture.probes.identity import Identity
from acklake.capture.probes.progress import StreamProgress
from acklake.capture.probes.session import Failure, Session
from acklake.model.readings import Ack, Reading
from acklake.model.snapshot import ServerRecord, Stream

STREAM = "ACKLAKE_CANARY"
SUBJECT = "acklake.canary"
ACKS_PER_CAPTURE = 5
KEPT_ACKS = 300  # five hours of them from `collect`, and five minutes from `watch`
# Far more than are looked for, so that retention never explains a missing one.
STREAM_LIMITS = {"max_msgs": 10_000, "max_bytes": 4 << 20}


async def create_stream(session: Session, servers: Sequence[ServerRecord]) -> Identity:
    """Asking again for the same stream keeps its messages."""
    sizes = [server.jsz.meta_cluster.cluster_size or 1 for server in servers if server.jsz and server.jsz.meta_cluster]
    config = {"name": STREAM, "subjects": [SUBJECT], "num_replicas": min(3, max(sizes, default=1))}
    reply = await session.api("CREATE", STREAM, config | STREAM_LIMITS | {"allow_direct": True})
    if error := reply.get("error"):
        raise Failure(f"the canary's stream cannot be created: JetStream says {error.get('description')!r}")
    return Identity.of([Stream.model_validate(reply | {"name": STREAM})])


async def publish(session: Session, progress: StreamProgress, reading: Reading) -> None:
    for _ in range(ACKS_PER_CAPTURE):
        payload = os.urandom(16).hex().encode()
        reply = await session.request(STREAM, SUBJECT, payload)
        if reply.get("stream") != STREAM or "error" in reply:
            raise Failure(f"a publish to {SUBJECT} was not acknowledged by {STREAM}")
        digest = hashlib.sha256(payload).hexdigest()
        ack = Ack(account=reading.account, stream=STREAM, seq=reply["seq"], time=datetime.now(UTC), digest=digest)
        reading.acks.append(ack)
        progress.canary_acks = [*progress.canary_acks, ack][-KEPT_ACKS:]


def forget_lost(progress: StreamProgress, reading: Reading) -> None:
    """A loss is recorded once. Its sequences will be acknowledged again, for other messages."""
    lost = [span for span in reading.spans if all(copy.state != "held" for copy in span.copies)]
    progress.canary_acks = [
        ack for ack in progress.canary_acks if not any(span.from_seq <= ack.seq <= span.to_seq for span in lost)
    ]
