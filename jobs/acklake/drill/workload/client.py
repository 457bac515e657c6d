"""A connection to one of the drill's servers."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from nats.aio.client import Client
from nats.errors import Error

from acklake.drill.lab.servers import USER, Servers

TIMEOUT_S = 2


class Refused(Exception):
    """JetStream answered with an error."""


# What a client meets while servers are being broken.
TROUBLE = (Error, Refused, OSError, TimeoutError)


@asynccontextmanager
async def connected(servers: Servers, node: str) -> AsyncIterator[Client]:
    """It never moves to another server."""
    client = Client()
    try:
        await client.connect(
            servers.client_url(node),
            user=USER,
            password=servers.password,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=TIMEOUT_S,
            error_cb=_ignore,
        )
        yield client
    finally:
        with suppress(Exception):  # closing one that is half open can fail in many ways
            await asyncio.wait_for(client.close(), TIMEOUT_S)


async def ask(client: Client, subject: str, body: bytes = b"") -> dict[str, Any]:
    reply = json.loads((await client.request(subject, body, timeout=TIMEOUT_S)).data)
    if "error" in reply:
        raise Refused(reply["error"].get("description"))
    return dict(reply)


async def api(client: Client, call: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
    return await ask(client, f"$JS.API.{call}", json.dumps(body).encode() if body else b"")


async def _ignore(_: Exception) -> None:
    """The caller sees the same error, and nats-py would log it with a traceback."""
