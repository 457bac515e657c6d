"""The record of what retention has removed. It is written before anything is."""

from datetime import datetime

from pydantic import BaseModel

from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage


class Expiry(BaseModel):
    facts_until: dict[str, datetime] = {}  # by cluster: the newest snapshot whose rows may be gone
    raw_removed: bool = False


def read_expiry(storage: Storage) -> Expiry:
    return Expiry.model_validate(get_state(storage, "retention", "expiry") or {})


def write_expiry(storage: Storage, expiry: Expiry) -> None:
    put_state(storage, "retention", "expiry", expiry.model_dump())
