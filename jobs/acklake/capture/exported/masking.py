"""Captures with other names. Only listed fields keep their text, so that a new field is hidden until it is listed."""

import gzip
import hmac
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from acklake.capture.snapshot import UNKNOWN_PEER, packed
from acklake.lake.raw import Capture
from acklake.model.drill import SOURCE as DRILL
from acklake.model.logs import META_GROUP

TIMES = re.compile(r"created|now|at|time|last_active|opt_start_time|\w+_(at|ts)")
# Words of the server's or of acklake's own, and the names of block files.
KEPT = {"product", "retention", "storage", "persist_mode", "deliver_policy", "source", "kind", "what", "state"}
KEPT |= {"outcome", "detail"}
# What a field names, by its key, or by its key and the one that it lies under. Any other is `text`.
NAMED = {
    "account": ("account", "account_id", "account_details.name", "account_details.id"),
    "stream": ("stream", "stream_detail.name", "mirror.name", "sources.name"),
    "consumer": ("consumer", "consumer_detail.name"),
    "server": ("server", "leader", "address", "replicas.name"),
    "site": ("cluster.name", "meta_cluster.name", "domain"),
    "group": ("raft_group", "stream_raft_group"),
    "start": ("server_id",),
    "subject": ("filter_subject", "src", "api"),
    "user": ("user",),
}
KINDS = {key: kind for kind, keys in NAMED.items() for key in keys}
EVERYONE_HAS = ("", "$G", "$SYS", META_GROUP)
# The rules and the repairs tell these from the rest.
MEANINGFUL_STARTS = {"stream": ("KV_", "OBJ_"), "server": (UNKNOWN_PEER,), "text": ("the login lacks",)}

Rename = Callable[[str, str], str]


class Mask:
    """One name always becomes the same other, in the same order. Its key is kept nowhere."""

    def __init__(self, captures: Sequence[Capture]) -> None:
        self._key = secrets.token_bytes(32)
        self._names: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for capture in captures:
            self._rewrite(capture, lambda kind, name: self._names[kind].setdefault(name, ""))
        for kind, names in self._names.items():
            for number, name in enumerate(sorted(names), 1):
                start = next(filter(name.startswith, MEANINGFUL_STARTS.get(kind, ())), "")
                names[name] = f"{start}{' ' * (' ' in start)}{kind}-{number:0{len(str(len(names)))}}"

    def over(self, capture: Capture) -> Capture:
        return self._rewrite(capture, lambda kind, name: self._names[kind][name])

    def name(self, kind: str, name: str | None) -> str | None:
        return self._names[kind].get(name, name) if name else name

    def _rewrite(self, capture: Capture, rename: Rename) -> Capture:
        def lines(content: Any) -> bytes:
            records = map(json.loads, gzip.decompress(content).splitlines())
            return packed(json.dumps(self._value(record, "", "", rename)) for record in records)

        return replace(
            capture,
            # Numbered, the clusters of two people's reports would share a history in the lake of a third.
            cluster=capture.cluster and f"cluster-{self._digest(capture.cluster)[:6]}",
            source="file" if capture.source == DRILL else capture.source,
            files={name: lines(content) for name, content in capture.files.items()},
            details=self._value(dict(capture.details), "", "", rename),
            rejects=(),
            kept_id=self._capture_id(capture.kept_id or ""),
        )

    def _value(self, value: Any, under: str, key: str, rename: Rename) -> Any:
        if isinstance(value, dict):
            return {name: self._value(each, key, name, rename) for name, each in value.items()}
        if isinstance(value, list):
            return [self._value(each, under, key, rename) for each in value]
        if not isinstance(value, str) or value in EVERYONE_HAS or key in KEPT or TIMES.fullmatch(key):
            return value
        if key == "version":  # a build's own suffix can name its maker
            return "".join(re.findall(r"^v?\d+\.\d+\.\d+", value))
        if key in ("digest", "message_id"):  # a short payload or id could be guessed from its plain digest
            return self._digest(value)[: len(value)]
        if key in ("ledger_id", "ledgers"):
            return self._capture_id(value)
        return rename(KINDS.get(f"{under}.{key}") or KINDS.get(key, "text"), value)

    def _capture_id(self, capture_id: str) -> str:
        stamp, _, digest = capture_id.rpartition("-")
        return f"{stamp}-{self._digest(digest)[: len(digest)]}"

    def _digest(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="replace"), "sha256").hexdigest()
