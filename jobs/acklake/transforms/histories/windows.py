"""When the lost acks were published, and which fault most likely took them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from acklake.facts.numbers import UNKNOWN, first_known, greatest, known, least
from acklake.lake.reader import Row
from acklake.transforms.histories.tally import Acks, Tally

DAMAGE = ("bitflip", "truncate", "wipe", "file_restore")
TIMES = ("started_ns", "effective_ns", "ended_ns", "exposed_from_ns")


class Window(NamedTuple):
    from_ns: int
    to_ns: int
    # These reach to the surviving acks on either side.
    since_ns: int
    until_ns: int


def loss_windows(run: Row, tally: Tally, nodes: list[Row], faults: list[Row]) -> Iterator[Row]:
    """Each stretch of acks that a node lacks. Losses are one window until a slice has acks and none of them is missing.

    What a node did not get round to reading is no window, unless no node at all could read the stream.
    """
    by_slice = defaultdict(list)
    for acks in tally.groups:
        by_slice[acks.slice].append(acks)
    slices = [by_slice[number] for number in sorted(by_slice)]
    for place, node in enumerate(nodes):
        status, number = node["read_status"], 0
        lacking = [[acks for acks in each if not acks.held[place]] for each in slices]
        for is_lost, stretch in groupby(enumerate(lacking), lambda pair: bool(pair[1])):
            places, parts = zip(*stretch, strict=True)
            lost = [acks for part in parts for acks in part]
            before, after = slices[places[0] - 1] if places[0] else [], next(iter(slices[places[-1] + 1 :]), [])
            window = Window(_first(lost), _last(lost), _first(before), _last(after))
            is_shown = (
                status == "complete" or tally.is_unreadable or (status == "unfinished" and known(window.until_ns))
            )
            if is_lost and is_shown:
                number += 1
                yield _cause(window, node["node"], faults) | {
                    "node": node["node"],
                    "number": number,
                    "from_ns": window.from_ns if known(window.from_ns) else None,
                    "to_ns": window.to_ns if known(window.to_ns) else None,
                    "lost_count": sum(acks.acks for acks in lost),
                    "lost_in_sync_window_count": sum(each.acks * each.is_exposed for each in lost)
                    if run["cuts_known"]
                    else None,
                    "certainty": "proven" if status == "complete" else "suspected",
                }


def _first(groups: Iterable[Acks]) -> int:
    return least(*(acks.from_ns for acks in groups if acks.from_ns is not None))


def _last(groups: Iterable[Acks]) -> int:
    return greatest(*(acks.to_ns for acks in groups if acks.to_ns is not None))


def _cause(window: Window, node: str, faults: list[Row]) -> Row:
    """The fault that ranks first. Among equals, the nearest to the window's end."""
    ranked = []
    for fault in (fault for fault in faults if fault["kind"] != "file_snapshot" and fault["started_ns"] is not None):
        times = [UNKNOWN if fault[name] is None else fault[name] for name in TIMES]
        fits = _reasons(window, fault["kind"], node in fault["nodes"], *times)
        distance = first_known(abs(times[1] - window.to_ns), -1)
        ranked += [(rank, distance, fault["index"], fault["kind"], why) for rank, why in enumerate(fits) if fits[why]]
    return dict(zip(("fault_index", "fault_kind", "reason"), min(ranked)[2:], strict=True)) if ranked else {}


def _reasons(
    window: Window, kind: str, is_on_node: bool, started: int, effective: int, ended: int, exposed_from: int
) -> dict[str, bool]:
    """The likeliest first."""
    first, last, is_cut = window.from_ns, window.to_ns, kind == "power_cut"
    overlaps = not (started > window.until_ns or ended < window.since_ns)
    is_during = started <= last and not ended < first
    return {
        # What was not synced is always the newest, so no ack between the window and the cut may have survived.
        "the window ends at this power cut": is_cut and effective >= last and overlaps,
        "files were damaged after the acks": kind in DAMAGE and effective >= last,
        "files were damaged during the window": kind in DAMAGE and effective >= first,
        "the power was cut during the window": is_cut and started <= last and effective >= first,
        "the power was cut within a sync interval": exposed_from <= last <= effective,
        "the window follows this power cut": is_cut and overlaps,
        "this node was wiped during or after the window": kind == "leave" and is_on_node and effective >= first,
        "it was in force on this node during the window": is_on_node and is_during,
        "it hit this node just before or after the window": is_on_node and overlaps,
        "it was in force during the window": is_during,
        "it came just before or after the window": overlaps,
        "it is the first fault after the window": started >= last,
    }
