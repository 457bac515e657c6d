"""The rows of `nats consumer info`, in the shape of its `--json` form."""

import re
from collections.abc import Mapping

from acklake.errors import FormatError
from acklake.text.documents import Document
from acklake.text.quantities import parse_count, parse_duration

DELIVERED = "Last Delivered Message"
AFTER_DELIVERED = {
    *("Acknowledgment Floor", "Outstanding Acks", "Redelivered Messages", "Unprocessed Messages"),
    *("Waiting Pulls", "Active Interest", "Paused Until"),
}
_POSITION = re.compile(r"Consumer sequence: (.+?) Stream sequence: (\S+(?: \d{3})*)(?: |$)", re.IGNORECASE)
_POLICIES = {"From Sequence": "by_start_sequence", "Since": "by_start_time", "Last Per Subject": "last_per_subject"}


def as_consumer_info(rows: Mapping[str, str]) -> Document:
    policy = rows.get("Deliver Policy", "")
    policy = next((name for start, name in _POLICIES.items() if policy.startswith(start)), policy.lower())
    config = {
        "deliver_policy": policy or ("all" if "Deliver All" in rows else None),
        "mem_storage": rows.get("Memory Storage") == "true" or None,
        "metadata": {"_nats.ver": rows.get("Host Version")},
    }
    return {
        "config": config,
        "delivered": _position(rows, DELIVERED),
        "ack_floor": _position(rows, "Acknowledgment Floor") if "Acknowledgment Floor" in rows else {},
        "num_ack_pending": parse_count(rows.get("Outstanding Acks", "").partition(" out of")[0]),
        "num_pending": parse_count(rows.get("Unprocessed Messages", "")),
    }


def idle_s(rows: Mapping[str, str]) -> float | None:
    """Since its last delivery."""
    ago = re.search(r"Last delivery: (\S+) ago", rows[DELIVERED])
    nanoseconds = parse_duration(ago[1]) if ago else None
    return None if nanoseconds is None else nanoseconds / 1e9


def _position(rows: Mapping[str, str], label: str) -> Document:
    match = _POSITION.match(" ".join(rows[label].split()))
    counts = [parse_count(text) for text in match.groups()] if match else [None]
    if None in counts:
        raise FormatError(f"this consumer report's {label} does not have two whole numbers")
    return dict(zip(("consumer_seq", "stream_seq"), counts, strict=True))
