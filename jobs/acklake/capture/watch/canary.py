"""The canary under a watcher: one publish a second. A capture's probes make its stream and look for its acks."""

import asyncio
import hashlib
import json
import os
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from itertools import cycle

from nats import errors

from acklake.capture.nats.connection import Connection
from acklake.capture.nats.login import with_context
from acklake.capture.probes.account import client_addresses
from acklake.capture.probes.canary import KEPT_ACKS, STREAM, SUBJECT
from acklake.capture.probes.session import CannotRead
from acklake.errors import AcklakeError
from acklake.model.readings import Ack
from acklake.settings import Cluster, Probe

EVERY_S = 1
RETRY_UNUSABLE_S = 60


class Canary:
    def __init__(self, cluster: Cluster, probe: Probe) -> None:
        self.cluster, self.probe = cluster, probe
        self.acks: deque[Ack] = deque(maxlen=KEPT_ACKS)  # that no probe has been given yet

    async def run(self) -> None:
        """What keeps it from publishing also fails the probe at each capture, which says why."""
        while True:
            with suppress(CannotRead, AcklakeError):
                login = with_context(self.probe)
                for address in cycle(client_addresses(self.cluster, login)):
                    connection = Connection(address, login, lambda _: None)
                    try:
                        await connection.open()
                        while connection.client.is_connected and await self._publish(connection):
                            await asyncio.sleep(EVERY_S)
                    finally:
                        await connection.close()
                    await asyncio.sleep(RETRY_UNUSABLE_S if connection.was_refused else EVERY_S)
            await asyncio.sleep(RETRY_UNUSABLE_S)

    async def _publish(self, connection: Connection) -> bool:
        """Says whether the connection is still of use."""
        payload = os.urandom(16).hex().encode()
        try:
            reply = json.loads((await connection.client.request(SUBJECT, payload, connection.timeout_s)).data)
        except (errors.NoRespondersError, ValueError):
            return True
        except (errors.Error, OSError):
            return False
        if isinstance(reply, dict) and reply.get("stream") == STREAM and "error" not in reply:
            digest = hashlib.sha256(payload).hexdigest()
            self.acks.append(Ack(stream=STREAM, seq=reply["seq"], time=datetime.now(UTC), digest=digest))
        return True

    def forget(self, given: list[Ack]) -> None:
        while self.acks and self.acks[0] in given:
            self.acks.popleft()
