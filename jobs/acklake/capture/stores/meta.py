"""The small files of a stream's folder: `meta.inf` with its `meta.sum`, and each consumer's `o.dat`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from acklake.capture.stores.blocks.highwayhash import highway_hash
from acklake.capture.stores.blocks.varints import Cursor
from acklake.errors import FormatError
from acklake.model.snapshot import LARGEST, Consumer, ConsumerConfig, Position, StreamConfig, Time

MAX_META_BYTES = 1 << 20
_STATE_HEADERS = (b"\x16\x01", b"\x16\x02")


class _Identity(BaseModel):
    name: str | None = None
    created: Time = Field(None, alias="Created")


@dataclass(frozen=True)
class StreamMeta:
    name: str
    created: Time = None
    config: StreamConfig | None = None  # None when the file is missing or damaged


def checksum_key(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="surrogateescape")).digest()


def is_encrypted(folder: Path) -> bool:
    return (folder / "meta.key").exists() or any((folder / "msgs").glob("*.key"))


def read_stream_meta(folder: Path) -> StreamMeta:
    """The stream's name keys every checksum, so it is taken from the file only where the folder may be renamed."""
    content = _start_of(folder / "meta.inf")
    try:
        identity, config = _Identity.model_validate_json(content), StreamConfig.model_validate_json(content)
    except ValueError:
        return StreamMeta(folder.name)
    name = identity.name or folder.name
    if _matches_its_sum(folder, content, name):
        return StreamMeta(name, identity.created, config)
    return StreamMeta(folder.name if folder.parent.name == "streams" else name)


def read_consumers(folder: Path, stream: str) -> tuple[list[Consumer], list[str]]:
    """The consumers in a stream's folder, and the names of their files that are damaged."""
    consumers, damaged = [], []
    for home in sorted(path.parent for path in (folder / "obs").glob("*/meta.inf")):
        name = home.name.encode(errors="replace").decode()
        consumer = Consumer(name=name)
        content = _start_of(home / "meta.inf")
        try:
            if not _matches_its_sum(home, content, f"{stream}/{home.name}"):
                raise FormatError("it fails its checksum")
            consumer.created = _Identity.model_validate_json(content).created
            consumer.config = ConsumerConfig.model_validate_json(content)
        except ValueError:
            damaged.append(f"obs/{name}/meta.inf")
        # A consumer that has delivered nothing may have written no state.
        if state := _start_of(home / "o.dat"):
            try:
                consumer.ack_floor, consumer.delivered = consumer_positions(state)
            except FormatError:
                damaged.append(f"obs/{name}/o.dat")
        consumers.append(consumer)
    return consumers, damaged


def consumer_positions(state: bytes) -> tuple[Position, Position]:
    """The ack floor and the last delivery. The file has no checksum."""
    cursor = Cursor(state)
    header = cursor.take(2)
    acked, floor, deliveries, delivered = (cursor.unsigned() for _ in range(4))
    if header not in _STATE_HEADERS or max(floor, delivered) > LARGEST:
        raise FormatError("it is no consumer's state")
    if header == _STATE_HEADERS[0]:  # which counts from the ack floor
        deliveries, delivered = deliveries + max(acked - 1, 0), delivered + max(floor - 1, 0)
    return Position(consumer_seq=acked, stream_seq=floor), Position(consumer_seq=deliveries, stream_seq=delivered)


def _matches_its_sum(folder: Path, content: bytes, name: str) -> bool:
    return _start_of(folder / "meta.sum").strip() == highway_hash(checksum_key(name), content).hex().encode()


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(MAX_META_BYTES)
