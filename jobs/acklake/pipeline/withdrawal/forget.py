"""Forgetting captures, and taking that back. It records the decision, and the next run changes the tables."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial

from acklake.capture.clusters.assignment import drop_clusters
from acklake.capture.clusters.register import Register
from acklake.errors import AcklakeError
from acklake.lake import raw
from acklake.lake.head import read_head, write_head
from acklake.lake.lease import leased
from acklake.lake.reader import Reader
from acklake.lake.state import delete_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_storage
from acklake.lake.withdrawn import CLOCKS_MAY_DIFFER, Forgotten, Withdrawn, read_withdrawn, update_withdrawn
from acklake.pipeline.reimport import earlier_imports
from acklake.settings import Settings
from acklake.text.logins import safe_to_show
from acklake.text.words import moment

COUNTING = ("judged", "waiting", "set aside")
LISTED = "SELECT capture_id, kind, cluster, captured_at FROM captures"


@dataclass(frozen=True)
class Item:
    """A capture that the lake knows of."""

    capture_id: str
    kind: str | None
    cluster: str | None
    captured_at: datetime | None
    state: str  # one of COUNTING, or `forgotten`, `replaced` or `erased`


def inventory(settings: Settings) -> list[Item]:
    """Oldest first."""
    storage = open_storage(settings)
    record = read_withdrawn(storage)
    with ThreadPoolExecutor(8) as pool:
        waiting = raw.inbox(storage)
        manifests = list(pool.map(partial(raw.read_manifest, storage), waiting))
    found: dict[str, tuple[str | None, str | None, datetime | None, str]] = {
        capture_id: (each.kind, each.cluster, each.captured_at, "waiting") if each else (None, None, None, "waiting")
        for capture_id, each in zip(waiting, manifests, strict=True)
    }
    found |= {row[0]: (*row[1:], "judged") for row in Reader.of_lake(storage).result(LISTED)[1]}
    for capture_id, dating in record.misdated.items():
        if capture_id in found and not dating.kept_at:
            found[capture_id] = (*found[capture_id][:3], "set aside")
    for capture_id, entry in record.forgotten.items():
        state = "erased" if entry.is_erased else "replaced" if entry.replaced_by else "forgotten"
        found[capture_id] = (entry.kind, entry.cluster, entry.captured_at, state)
    items = (Item(capture_id, *fields) for capture_id, fields in found.items())
    return sorted(items, key=lambda item: (item.captured_at or datetime.min.replace(tzinfo=UTC), item.capture_id))


def choose(
    items: Sequence[Item], capture_ids: Collection[str], clusters: Collection[str], *, future: bool
) -> list[Item]:
    """Only whole ids and names count, so that a slip cannot match more than was meant."""
    _require_known("capture", capture_ids, {item.capture_id for item in items})
    _require_known("cluster", clusters, {item.cluster for item in items if item.cluster})
    return [
        item
        for item in items
        if item.capture_id in capture_ids or item.cluster in clusters or (future and item.state == "set aside")
    ]


def with_earlier_imports(settings: Settings, chosen: Sequence[Item], items: Sequence[Item]) -> list[Item]:
    """A corrected run's earlier imports hold the same ops, so erasing it alone would leave the secret."""
    storage = open_storage(settings)
    ids = {item.capture_id for item in chosen}
    for imports in earlier_imports(storage, [item.capture_id for item in chosen if item.kind == "history"]):
        ids.update(imports)
    return [item for item in items if item.capture_id in ids]


def forget(settings: Settings, chosen: Sequence[Item], *, erase: bool = False) -> None:
    now = datetime.now(UTC)

    def add(record: Withdrawn) -> None:
        for item in chosen:
            entry = Forgotten(kind=item.kind, cluster=item.cluster, captured_at=item.captured_at, forgotten_at=now)
            entry = record.forgotten.setdefault(item.capture_id, entry)
            if erase:  # the name may be the secret
                entry.is_erased, entry.cluster = True, None

    with _deciding(settings, chosen) as storage:
        if erase:
            _require_permission_to_delete(storage)
        update_withdrawn(storage, add)
        raw.clear_inbox(storage, sorted({item.capture_id for item in chosen} & set(raw.inbox(storage))))
        for item in chosen:
            if item.capture_id.startswith(raw.LEDGER_PREFIX):
                delete_state(storage, "unchecked_ledgers", item.capture_id)
            if erase:
                raw.delete_capture(storage, item.capture_id)


def undo(settings: Settings, chosen: Sequence[Item]) -> list[Item]:
    """Returns those whose raw files are gone. They can be imported again."""

    def remove(record: Withdrawn) -> None:
        for item in chosen:
            if item.state == "set aside":
                dating = record.misdated[item.capture_id]
                dating.kept_at = dating.dated
            else:
                record.forgotten.pop(item.capture_id, None)

    with _deciding(settings, chosen) as storage:
        _require_undoable(read_withdrawn(storage), chosen, datetime.now(UTC))
        stored = set(raw.all_captures(storage))
        for item in chosen:
            if item.capture_id in stored:
                raw.put_in_inbox(storage, item.capture_id)
                if item.kind == "ledger" and item.cluster:
                    fields = {"capture_id": item.capture_id, "cluster": item.cluster}
                    put_state(storage, "unchecked_ledgers", item.capture_id, fields)
        update_withdrawn(storage, remove)
    return [item for item in chosen if item.capture_id not in stored]


@contextmanager
def _deciding(settings: Settings, chosen: Sequence[Item]) -> Iterator[Storage]:
    """Between runs. The names of clusters follow at once, since the next capture may come before the next run."""
    storage = open_storage(settings)
    with leased(storage, settings.lease_wait_s, settings.lease_term_s):
        write_head(storage, read_head(storage).upgraded())  # an earlier release would bring the captures back
        yield storage
        register = Register(storage)
        names = {item.cluster for item in chosen if item.cluster}
        drop_clusters(storage, {name for name in names if not register.revise(name)})


def _require_permission_to_delete(storage: Storage) -> None:
    """An erasure that is recorded and cannot be carried out would fail every later run."""
    try:
        storage.delete("raw/none/manifest.json")
    except AcklakeError as error:
        raise AcklakeError(f"Nothing was erased. That needs permission to delete under raw/. {error}") from None


def _require_undoable(record: Withdrawn, chosen: Iterable[Item], now: datetime) -> None:
    unpurged = record.unpurged
    for item in chosen:
        name = item.capture_id
        if name in unpurged:
            raise AcklakeError(f"{name} is still being erased. Let `acklake run` finish that first.")
        if name in record.forgotten and (successor := record.forgotten[name].replaced_by):
            raise AcklakeError(
                f"{name} was replaced by {successor}. To go back, import the run with the earlier flags."
            )
        if item.state == "set aside" and (dated := record.misdated[name].dated) > now + CLOCKS_MAY_DIFFER:
            raise AcklakeError(f"{name} is dated {moment(dated)}, which is still in the future, so it stays set aside.")


def _require_known(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        by_lower_case = {each.lower(): each for each in sorted(known)}
        containing = [each for each in by_lower_case if name and name.lower() in each]
        near = containing[:3] or get_close_matches(name.lower(), by_lower_case, 3 if kind == "cluster" else 1, 0.5)
        hint = f"Did you mean {' or '.join(by_lower_case[each] for each in near)}? " if near else "Check --lake. "
        way = "Name a cluster with --cluster NAME. " if kind == "capture" and not near else ""
        raise AcklakeError(
            f"The lake has no {kind} '{safe_to_show(name)}'. {hint}{way}`acklake sql 'from captures'` lists them."
        )
