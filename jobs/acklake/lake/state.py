"""Small JSON objects that no rebuild touches: silences, resolutions, deliveries and the probes' progress."""

import json
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic_core import to_json

from acklake.lake.storage.base import Storage

log = logging.getLogger(__name__)


def put_state(storage: Storage, kind: str, name: str, fields: Mapping[str, Any]) -> None:
    storage.write(f"state/{kind}/{name}.json", to_json(fields))


def get_state(storage: Storage, kind: str, name: str) -> dict[str, Any] | None:
    return _load(storage, f"state/{kind}/{name}.json")


def delete_state(storage: Storage, kind: str, name: str) -> None:
    storage.delete(f"state/{kind}/{name}.json")


def all_state(storage: Storage, kind: str) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(8) as pool:
        objects = pool.map(lambda key: _load(storage, key), storage.keys(f"state/{kind}"))
        return [fields for fields in objects if fields is not None]


def _load(storage: Storage, key: str) -> dict[str, Any] | None:
    content = storage.read(key)
    try:
        fields = json.loads(content) if content is not None else None
    except ValueError:
        log.warning("%s is not valid JSON and is ignored. Correct or delete it.", storage.uri(key))
        return None
    return fields if isinstance(fields, dict) else None
