"""One writer at a time, because a run spans many tables and Delta orders the commits of only one."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel, ValidationError

from acklake.errors import AcklakeError
from acklake.lake.storage.base import Storage

log = logging.getLogger(__name__)

KEY = "lease.json"
TERM_S = 60.0


class LeaseLost(AcklakeError):
    def __init__(self, storage: Storage) -> None:
        super().__init__(
            f"This run lost its lease on {storage.location} to another, and stopped. The next run finishes its work."
        )


class _Claim(BaseModel):
    holder: str
    token: str
    term_s: float
    expires_at: AwareDatetime


class Lease:
    def __init__(self, storage: Storage, term_s: float) -> None:
        self._store = storage
        self._term_s = term_s
        self._token = uuid.uuid4().hex
        self._lock = threading.Lock()
        self._first_seen: dict[bytes | None, float] = {}

    def take(self) -> str | None:
        """Take the lease if it is free or has expired. Otherwise say who holds it."""
        content, claim = self._read()
        # A claim that nobody renews for a term has expired too, whatever its holder's clock said.
        unrenewed_s = time.monotonic() - self._first_seen.setdefault(content, time.monotonic())
        if claim and claim.expires_at > datetime.now(UTC) and unrenewed_s <= claim.term_s:
            return claim.holder
        return None if self._swap(content, self._term_s) else "another process"

    def confirm(self) -> None:
        """Renew the lease, or stop if another writer has taken it. Called before every commit."""
        if not self._extend(self._term_s):
            raise LeaseLost(self._store)

    def release(self) -> None:
        self._extend(0)

    def _extend(self, term_s: float) -> bool:
        with self._lock:
            content, claim = self._read()
            return claim is not None and claim.token == self._token and self._swap(content, term_s)

    def _read(self) -> tuple[bytes | None, _Claim | None]:
        content = self._store.read(KEY)
        try:
            return content, _Claim.model_validate_json(content or b"")
        except ValidationError:
            return content, None

    def _swap(self, expected: bytes | None, term_s: float) -> bool:
        claim = _Claim(
            holder=f"process {os.getpid()} on {socket.gethostname()}",
            token=self._token,
            term_s=term_s,
            expires_at=datetime.now(UTC) + timedelta(seconds=term_s),
        )
        return self._store.swap(KEY, expected, claim.model_dump_json().encode())


@contextmanager
def leased(storage: Storage, wait_s: float, term_s: float = TERM_S) -> Iterator[Lease]:
    """Hold the lake's lease, renewing it in the background. It expires a term after its holder's death."""
    lease = Lease(storage, term_s)
    deadline = time.monotonic() + wait_s
    holder = lease.take()
    if holder and wait_s:
        log.info("Waiting for %s, which is writing to the lake", holder)
    while holder:
        if time.monotonic() >= deadline:
            raise AcklakeError(
                f"{storage.location} is being written by {holder}. Try again when it is done, or raise lease_wait_s."
            )
        time.sleep(min(1, term_s / 4))
        holder = lease.take()
    done = threading.Event()

    def renew() -> None:
        while not done.wait(term_s / 4):
            with suppress(AcklakeError):  # the next commit finds out
                lease.confirm()

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        done.set()
        renewer.join()
        with suppress(AcklakeError):  # it expires by itself
            lease.release()
