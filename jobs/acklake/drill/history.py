"""The history, as Jepsen prints it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from acklake.text import edn
from acklake.text.edn import Keyword


class History:
    def __init__(self) -> None:
        self.started_at = datetime.now(UTC)
        self._started_ns = time.monotonic_ns()
        self.lines: list[str] = []

    def add(self, kind: str, process: int | Keyword, f: str, value: Any, **more: Any) -> None:
        time_ns = (time.monotonic_ns() - self._started_ns) // 1000 * 1000
        op = {"index": len(self.lines), "time": time_ns, "type": Keyword(kind), "process": process, "f": Keyword(f)}
        op |= {"value": value} | more
        self.lines.append(edn.dumps({Keyword(key): item for key, item in op.items()}))

    @contextmanager
    def fault(self, f: str, request: Any, result: Any) -> Iterator[None]:
        """A nemesis op is two lines, and takes effect between them."""
        self.add("info", Keyword("nemesis"), f, request)
        yield
        self.add("info", Keyword("nemesis"), f, result)
