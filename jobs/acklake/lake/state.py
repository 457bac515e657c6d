"""Small JSON objects that no rebuild touches: silences, resolutions, deliveries and the probes' progress."""

import json
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic_core import to_json

from acklake.lake.storage.base import Store

log = logging.getLogger(__name__)


def put_state(store: Store, kind: str, name: str, fields: Mapping[str, Any]) -> None:
    store.write(f"state/{kind}/{name}.json", to_json(fields))


def get_state(store: Store, kind: str, name: str) -> dict[str, Any] | None:
    return _load(store, f"state/{kind}/{name}.json")


def delete_state(store: Store, kind: str, name: str) -> None:
    store.delete(f"state/{kind}/{name}.json")


def all_state(store: Store, kind: str) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(8) as pool:
        objects = pool.map(lambda key: _load(store, key), store.keys(f"state/{kind}"))
        return [fields for fields in objects if fields is not None]


def _load(store: Store, key: str) -> dict[str, Any] | None:
    content = store.read(key)
    try:
        fields = json.loads(content) if content is not None else None
    except ValueError:
        log.warning("%s is not valid JSON and is ignored. Correct or delete it.", store.uri(key))
        return None
    return fields if isinstance(fields, dict) else None
