"""A stretch of samples, sorted into clusters and servers. Each server has one line of scrapes, whoever made them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from acklake.capture.names import UNNAMED, is_unnamed
from acklake.capture.prometheus.api import Samples, Times, Values
from acklake.capture.prometheus.catalog import OWN_LABEL, START_MS, START_NS, STREAM_COUNT, server_figure
from acklake.capture.prometheus.series import Labels, Series, label, series_of, server_of
from acklake.errors import AcklakeError

USUAL_INTERVAL_MS = 15_000
_REMOTE_URL = re.compile(r"https?://(?!localhost\b|127\.|0\.0\.0\.0|\[::1])[^@/?]+")
Origin = tuple[tuple[str, str], ...]  # the labels that the scraper added


@dataclass(eq=False)
class Target:
    """One server, as one scraper saw it through one exporter."""

    server: str
    origin: Origin
    series: list[tuple[Series, Samples]] = field(default_factory=list)
    own: list[tuple[str, Samples]] = field(default_factory=list)  # by `server_figure`

    @cached_property
    def listings(self) -> list[Samples]:
        """The series that show that the server answered, and what it called itself."""
        counts = [samples for figure, samples in self.own if figure == STREAM_COUNT]
        return counts + [samples for series, samples in self.series if series.figure == "stream_last_seq"]

    @cached_property
    def times(self) -> Times:
        return np.unique(np.concatenate([samples.times for samples in self.listings]))

    @cached_property
    def names_meta_leaders(self) -> bool:
        """The exporter does, for a server in a cluster. Surveyor does not."""
        labels = [each.labels for each in self.listings]
        return any(label(each, "meta_leader") or label(each, "is_meta_leader") == "false" for each in labels)

    @cached_property
    def cluster(self) -> str:
        """A standalone server is a cluster of its own, and a `cluster` label on it is the scraper's."""
        names = ("cluster_name", "cluster") if self.names_meta_leaders else ("cluster_name",)
        return max(label(samples.labels, *names) or "" for samples in self.listings) or self.server

    def scanned(self) -> Iterator[tuple[tuple[str, str] | None, Samples]]:
        """Each stream's last sequence, and under None the server's start."""
        for series, samples in self.series:
            if series.figure == "stream_last_seq":
                yield (series.account, series.stream), samples
        for figure, samples in self.own:
            if figure in (START_MS, START_NS):
                yield None, samples._replace(values=np.floor(samples.values / (1e6 if figure == START_NS else 1)))


class Line(NamedTuple):
    """One figure at each of a server's scrapes, with the series of all its leaders joined. NaN where there is none."""

    values: Values
    is_led: Values


class Timeline:
    """A second scraper only fills the gaps of the first: two that take turns could show a fall that never was."""

    def __init__(self, targets: Sequence[Target], until: int) -> None:
        self.targets = targets = sorted(targets, key=lambda each: (not each.names_meta_leaders, each.origin))
        self.server = targets[0].server
        steps = np.diff(max((each.times for each in targets), key=len))
        self.interval = int(np.median(steps)) if len(steps) else USUAL_INTERVAL_MS
        for one, other in combinations(targets, 2):
            _require_one_server(one, other)
        times, owners = targets[0].times, np.zeros(len(targets[0].times), np.int64)
        for number, target in enumerate(targets[1:], 1):
            near = 3 * self.interval // 4
            fills = np.searchsorted(times, target.times - near) == np.searchsorted(times, target.times + near, "right")
            order = np.argsort(times := np.append(times, target.times[fills]))
            times, owners = times[order], np.append(owners, np.full(fills.sum(), number))[order]
        self.times, self.owners = times[times < until], owners[times < until]

    def lines(self) -> dict[tuple[str, str] | None, Line]:
        return _lines(self.targets, self.times)


def clusters_in(found: Iterable[Samples]) -> dict[str, list[list[Target]]]:
    """By cluster, each server's targets. A supercluster is one cluster, and has the first of its names."""
    targets = _targets(found)
    homes = defaultdict(set)
    for target in targets:
        homes[target.server].add(target.cluster)
    joined = {target.cluster: {target.cluster} for target in targets}
    for target in targets:
        for leader in {label(samples.labels, "meta_leader") or "" for samples in target.listings}:
            if len(homes[leader]) == 1:
                names = joined[target.cluster] | joined[next(iter(homes[leader]))]
                joined |= dict.fromkeys(names, names)
    clusters: dict[str, dict[str, list[Target]]] = {}
    for target in targets:
        clusters.setdefault(min(joined[target.cluster]), {}).setdefault(target.server, []).append(target)
    return {
        name: [servers[server] for server in sorted(servers)]
        for name, servers in clusters.items()
        if any(target.series for each in servers.values() for target in each)
    }


def values_at(samples: Samples, times: Times) -> Values:
    """NaN where the series has no sample of that very scrape."""
    places = np.minimum(np.searchsorted(samples.times, times), len(samples.times) - 1)
    return np.where(samples.times[places] == times, samples.values[places], np.nan)


def _targets(found: Iterable[Samples]) -> list[Target]:
    targets: dict[tuple[Origin, str | None, str], Target] = {}
    of_processes = defaultdict(list)
    for samples in map(_with_a_lasting_name, found):
        labels = samples.labels
        metric, server_id = labels.get("__name__", ""), label(labels, "server_id")
        series, figure = series_of(metric, labels), server_figure(metric)
        if series or figure == STREAM_COUNT:
            has_own_cluster = not ("exported_cluster" in labels or "cluster_name" in labels)
            origin, server = _origin(labels, has_own_cluster=has_own_cluster), server_of(labels)
            target = targets.setdefault((origin, server_id, server), Target(server, origin))
            if series:
                target.series.append((series, samples))
            else:
                target.own.append((STREAM_COUNT, samples))
        elif figure:
            for has_own_cluster in {True, "cluster" not in labels}:
                of_processes[_origin(labels, has_own_cluster=has_own_cluster), server_id].append((figure, samples))
    for (origin, server_id, _), target in targets.items():
        target.own += of_processes[origin, server_id]
    return [target for target in targets.values() if target.listings]


def _with_a_lasting_name(samples: Samples) -> Samples:
    """A server with no `server_name` has a new one at each start. As in live captures, it goes by its address."""
    labels = samples.labels
    if not is_unnamed(given := label(labels, "server_name") or ""):
        return samples
    url = _REMOTE_URL.fullmatch(label(labels, "server_id") or "")
    name = url[0] if url else label(labels, "pod", "kubernetes_pod_name", "instance") or UNNAMED
    renamed = {key: name for key, value in labels.items() if value == given and not key.endswith("server_id")}
    return samples._replace(labels={**labels, **renamed})


def _origin(labels: Labels, *, has_own_cluster: bool) -> Origin:
    return tuple((name, labels[name]) for name in _foreign(tuple(labels), has_own_cluster))


@lru_cache(maxsize=256)
def _foreign(names: tuple[str, ...], has_own_cluster: bool) -> list[str]:
    return sorted(
        name for name in names if not OWN_LABEL.fullmatch(name) or (name == "cluster" and not has_own_cluster)
    )


def _lines(targets: Sequence[Target], times: Times) -> dict[tuple[str, str] | None, Line]:
    lines: dict[tuple[str, str] | None, Line] = {}
    for target in reversed(targets):
        for key, samples in target.scanned():
            line = lines.setdefault(key, Line(np.full(len(times), np.nan), np.full(len(times), np.nan)))
            scraped = ~np.isnan(values := values_at(samples, times))
            has_meta_leader = label(samples.labels, "meta_leader") or not target.names_meta_leaders
            line.values[scraped] = values[scraped]
            line.is_led[scraped] = bool(has_meta_leader and label(samples.labels, "stream_leader"))
    return lines


def _require_one_server(one: Target, other: Target) -> None:
    """Two scrapers of one server agree: each sample of one lies between the other's before and after it."""
    places = np.searchsorted(one.times, other.times)
    between = (places > 0) & (places < len(one.times))
    if between.sum() < 3 or len(set(places[between])) < 3:
        return
    ours, theirs = _lines([one], one.times), _lines([other], other.times[between])
    shared = ours.keys() & theirs.keys()
    differ = not shared - {None} and bool(one.series and other.series)
    for key in shared:
        before, after, seen = (
            ours[key].values[places[between] - 1],
            ours[key].values[places[between]],
            theirs[key].values,
        )
        slack = 1 if key is None else np.abs(after - before)  # a slow scrape reads later than its time says
        is_outside = (seen < np.minimum(before, after) - slack) | (seen > np.maximum(before, after) + slack)
        differ |= 2 * is_outside.sum() > len(seen)
    if differ:
        apart = [
            ", ".join(f'{name}="{value}"' for name, value in sorted({*a.origin} - {*b.origin}))
            for a, b in ((one, other), (other, one))
        ]
        raise AcklakeError(
            f"Two different servers are called {one.server} in a cluster called {one.cluster}: one has the labels "
            f"{{{apart[0]}}}, and one {{{apart[1]}}}. Backfill each cluster by itself, with --selector and --cluster."
        )
