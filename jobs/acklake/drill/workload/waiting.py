"""No wait in a drill is endless."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from acklake.drill.workload.client import TROUBLE


async def within(seconds: float, condition: Callable[[], Awaitable[object]]) -> bool:
    """Whether the condition came true in time. Until then it may meet a client's trouble."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(*TROUBLE):
            if await condition():
                return True
        await asyncio.sleep(0.25)
    return False
