"""The record of what retention has removed. It is written before anything is."""

from datetime import datetime

from pydantic import BaseModel

from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Store


class Expiry(BaseModel):
    facts_until: dict[str, datetime] = {}  # by cluster: the newest snapshot whose rows may be gone
    raw_removed: bool = False


def read_expiry(store: Store) -> Expiry:
    return Expiry.model_validate(get_state(store, "retention", "expiry") or {})


def write_expiry(store: Store, expiry: Expiry) -> None:
    put_state(store, "retention", "expiry", expiry.model_dump())
