"""The lake's memory of which servers go by which cluster name, so that two clusters never share a history."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count, filterfalse

from pydantic import ValidationError

from acklake.capture.clusters.parts import Part, domain_of, hub_first
from acklake.capture.clusters.traits import Likeness, Traits
from acklake.capture.packing import stored_outlines
from acklake.capture.snapshot import cluster_name
from acklake.errors import FormatError
from acklake.facts.backfill import is_backfill
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake import raw
from acklake.lake.head import read_head
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.withdrawn import read_withdrawn

log = logging.getLogger(__name__)

_NEWEST = """SELECT cluster, max_by(capture_id, captured_at, 50) AS capture_ids FROM captures
WHERE kind = 'snapshot' AND captured_at IS NOT NULL AND capture_id NOT IN (SELECT unnest($forgotten::VARCHAR[]))
GROUP BY cluster"""
# In place of the traits of a cluster whose captures are all forgotten. Those numbered after it keep their names.
_FREE = {"is_free": True}


class Register:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._mentioned: set[str] = set()

    def name_for(self, given: str, part: Part, taken: Collection[str] = (), least: int = 1) -> str:
        """For servers that call themselves `given`: that, or `given~2` and so on if it is another cluster's."""
        seen, known = Traits.of(part), {name: traits for name, traits in self._namesakes(given).items() if traits}
        likeness = {name: traits.likeness(seen) for name, traits in known.items() if name not in taken}
        if any(each >= least for each in likeness.values()):
            name = max(likeness, key=likeness.__getitem__)
        else:
            name = next(each for number in count(1) if (each := _numbered(given, number)) not in known)
            if known:
                log.warning(
                    "Another cluster is already called %s, so the one with %s is kept apart as %s. "
                    "To name it yourself, give --cluster NAME or put it under [clusters.NAME] in the settings.",
                    *(given, ", ".join(seen.addresses[:3] or seen.servers[:3]), name),
                )
        self._remember(name, known.get(name), seen)
        return name

    def names_under(self, name: str, parts: Sequence[Part], own: Part | None = None) -> list[str]:
        """For domains that the user gave one name. It stays with its `own`, and the others are `name.DOMAIN`."""
        known = self._stored(name)
        if not known and not any(map(domain_of, parts)):
            return [name] * len(parts)
        known = known or self._from_captures(name)
        if not own and known:
            fits = [(known.likeness(Traits.of(part)), known.domain == domain_of(part)) for part in parts]
            own = parts[fits.index(max(fits))] if any(map(any, fits)) else None
        elif not own and parts:
            own = parts[0]
        if own:
            self._remember(name, known, Traits.of(own))
        return [name if part is own else f"{name}.{domain_of(part) or cluster_name(part)}" for part in parts]

    def is_one_of(self, names: Collection[str], part: Part) -> bool:
        seen = Traits.of(part)
        known = (self._stored(name) or self._from_captures(name) for name in names)
        return any(traits and traits.likeness(seen) is Likeness.CERTAIN for traits in known)

    def renamed(self, capture: raw.Capture, *, named: bool) -> raw.Capture:
        """An imported capture under its cluster's name in this lake. One that is there already keeps its name."""
        given = capture.cluster
        # Pastes and store files do not tell enough of their servers.
        if capture.kind != "snapshot" or capture.source not in ("file", "audit") or not given:
            return capture
        for name in [given] if named else [*self._namesakes(given)] or [given]:
            earlier = replace(capture, cluster=name)
            if raw.holds(self.storage, earlier) or (
                self._forgotten and raw.describe(earlier).capture_id in self._forgotten
            ):
                return earlier
        part = raw.server_records(capture)
        name = self.names_under(given, [part])[0] if named else self.name_for(given, part)
        if named and name not in (given, *self._mentioned):
            self._mentioned.add(name)
            log.info("Another JetStream domain than that of %s is a cluster of its own: %s.", given, name)
        return replace(capture, cluster=name)

    def renamed_together(self, captures: Sequence[raw.Capture]) -> Iterator[raw.Capture]:
        """Captures from a lake. Another lake's `prod` need not be this one's, even with the same server names."""
        for given in dict.fromkeys(capture.cluster for capture in captures):
            own = [capture for capture in captures if capture.cluster == given]
            held = (raw.read_manifest(self.storage, str(capture.kept_id)) for capture in own)
            name = next((manifest.cluster for manifest in held if manifest), None)
            if given and not name:
                parts = (raw.server_records(capture) for capture in own if capture.kind == "snapshot")
                telling = next((part for part in parts if any(each.jsz and each.jsz.server_id for each in part)), [])
                name = self.name_for(given, telling, least=Likeness.LIKELY)
            yield from (replace(capture, cluster=name) for capture in own)

    def revise(self, name: str) -> bool:
        """Know a cluster only by the captures that count now. Says whether any is left."""
        is_left = bool(self._captures[name])
        if get_state(self.storage, "clusters", _key(name)) is not None:
            if is_left:
                self._from_captures(name)
            else:
                put_state(self.storage, "clusters", _key(name), _FREE)
        return is_left

    def _namesakes(self, given: str) -> dict[str, Traits | None]:
        """None for a name that is free again."""
        known: dict[str, Traits | None] = {}
        for name in (_numbered(given, number) for number in count(1)):
            traits = self._stored(name) or (self._from_captures(name) if name == given else None)
            if not traits and get_state(self.storage, "clusters", _key(name)) != _FREE:
                break
            known[name] = traits
        return known

    def _stored(self, name: str) -> Traits | None:
        fields = get_state(self.storage, "clusters", _key(name))
        with suppress(ValidationError):
            return None if fields == _FREE else Traits.model_validate(fields)
        return None

    def _remember(self, name: str, known: Traits | None, seen: Traits) -> None:
        traits = (known if known and known.domain == seen.domain else Traits()).updated(seen)
        put_state(self.storage, "clusters", _key(name), {"cluster": name, **traits.model_dump()})

    def _from_captures(self, name: str) -> Traits | None:
        """For a name that the lake has and the register has not, by its newest capture in which a server answered."""
        for capture_id in sorted(filterfalse(is_backfill, self._captures[name]), reverse=True):
            by_name: defaultdict[str | None, Part] = defaultdict(list)
            with suppress(OSError, FormatError):  # `run` reports a damaged capture
                for record in stored_outlines(self.storage.read(f"raw/{capture_id}/{SNAPSHOT_FILE}") or b""):
                    if record.jsz and record.jsz.server_id:
                        by_name[cluster_name([record])].append(record)
            if by_name:  # more than one in a capture that has leaves mixed in
                traits = Traits.of(by_name.get(name) or min(by_name.values(), key=hub_first))
                self._remember(name, None, traits)
                return traits
        return None

    @cached_property
    def _forgotten(self) -> Collection[str]:
        return read_withdrawn(self.storage).forgotten

    @cached_property
    def _captures(self) -> defaultdict[str | None, list[str]]:
        found: defaultdict[str | None, list[str]] = defaultdict(list)
        for capture_id in raw.inbox(self.storage):
            manifest = raw.read_manifest(self.storage, capture_id)
            if manifest and manifest.kind == "snapshot" and manifest.captured_at and capture_id not in self._forgotten:
                found[manifest.cluster].append(capture_id)
        if read_head(self.storage).versions:
            from acklake.lake.reader import Reader  # DuckDB is slow to import, and a collector seldom needs it

            for row in Reader.of_lake(self.storage).rows(_NEWEST, {"forgotten": list(self._forgotten)}):
                found[row["cluster"]] += row["capture_ids"]
        return found


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}~{number}"


def _key(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
