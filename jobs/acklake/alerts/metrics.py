"""The lake's state in Prometheus's text format. Series per incident or stream are capped, the worst first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from acklake.lake.reader import Reader, Row
from acklake.settings import Settings
from acklake.status.figures.exposure import total
from acklake.status.figures.period import record_span, report_period
from acklake.status.records import URGENCY, Incident
from acklake.status.scope import asking
from acklake.status.standing import Standing
from acklake.status.verdict import LEVELS, UNKNOWN_CAUSES, read_verdict
from acklake.status.watching import read_watching

OF_STREAM = ("cluster", "account", "account_id", "stream")
OF_INCIDENT = ("incident_id", *OF_STREAM, "consumer", "rule", "certainty")
LOSSES = """
SELECT cluster, arg_max(account, coalesce(epoch(opened_at), 0)), max(account_id), stream, certainty, sum(messages)
FROM losses GROUP BY cluster, coalesce(account_id, account), stream, certainty
ORDER BY max(opened_at) DESC, cluster, stream
"""


def metrics_text(reader: Reader, settings: Settings, last_run_at: datetime | None, undelivered: int | None) -> str:
    """A figure that is not known has no sample."""
    registry, left_out = CollectorRegistry(), dict[str, int]()
    verdict = replace(read_verdict(reader, settings), drills=None)  # they page nobody, even where there is nothing else

    def gauge(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sequence[object]]) -> None:
        if known := [(values, float(str(value))) for *values, value in samples if value is not None]:
            metric = Gauge(f"acklake_{name}", meaning, labels, registry=registry)
            for values, value in known:
                (metric.labels(*(each or "" for each in values)) if labels else metric).set(value)

    def capped(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sequence[object]]) -> None:
        known = [sample for sample in samples if sample[-1] is not None]
        left_out[f"acklake_{name}"] = max(0, len(known) - settings.metrics.most_series)
        gauge(name, meaning, labels, known[: settings.metrics.most_series])

    clusters = verdict.clusters
    ask = asking(reader)
    standing = Standing(ask, verdict, report_period(record_span(ask, settings), settings))
    # The newest of a level come first, so that the cap never hides a second loss.
    still_open = sorted(standing.open, key=lambda each: (URGENCY.index(each.tone), -(_seconds(each.opened_at) or 0)))
    incidents = Counter((incident.cluster or "", incident.rule, _level(incident)) for incident in still_open)
    streams = standing.exposure.streams

    gauge("last_success_timestamp_seconds", "When a run last ended well.", (), [[_seconds(last_run_at)]])
    gauge("undelivered_alerts", "Changes that the last run could not deliver.", (), [[undelivered]])
    gauge(
        "verdict",
        "1 for the verdict of the whole lake.",
        ["level"],
        [(level, int(level == verdict.level)) for level in LEVELS],
    )
    gauge(
        "cluster_verdict",
        "1 for the cluster's verdict.",
        ["cluster", "level"],
        [(row.cluster, level, int(level == row.verdict)) for row in clusters for level in LEVELS],
    )
    # A verdict has one level, and critical outranks unknown. These two do not depend on what else is wrong.
    is_unknown = verdict.level == "unknown" or verdict.doubts or any(row.unknown_for for row in clusters)
    gauge("unknown", "1 while anything is not known, whatever the verdict.", (), [[int(bool(is_unknown))]])
    gauge(
        "cluster_unknown",
        "1 for each cause that makes the cluster's state unknown, whatever its verdict.",
        ["cluster", "cause"],
        [(row.cluster, cause, int(cause in row.unknown_for)) for row in clusters for cause in UNKNOWN_CAUSES],
    )
    gauge(
        "last_capture_timestamp_seconds",
        "The time of the cluster's newest judged capture.",
        ["cluster"],
        [(row.cluster, _seconds(row.captured_at)) for row in clusters],
    )
    gauge("servers", "Servers in that capture.", ["cluster"], [(row.cluster, row.servers) for row in clusters])
    gauge("servers_answered", "Those that answered.", ["cluster"], [(row.cluster, row.answered) for row in clusters])
    watching = read_watching(reader, settings, verdict).values()
    gauge("watched", "1 while a watcher looks at it.", ["cluster"], [(w.cluster, int(w.is_watched)) for w in watching])
    gauge(
        "watch_interval_seconds",
        "The longest time between two of its recent looks.",
        ["cluster"],
        [(watch.cluster, watch.interval_s) for watch in watching if watch.is_watched],
    )
    gauge(
        "last_look_timestamp_seconds",
        "The watcher's last look that has been judged.",
        ["cluster"],
        [(watch.cluster, _seconds(watch.watched_until)) for watch in watching],
    )
    gauge(
        "open_incidents",
        "Open incidents, by what the suites make of them.",
        ["cluster", "rule", "level"],
        [(*labels, count) for labels, count in sorted(incidents.items())],
    )
    for name, column, meaning in (
        ("streams", "streams", "Streams in the newest capture."),
        ("messages_at_risk", "at_risk", "The most acknowledged messages that a power cut could take."),
        ("streams_of_unknown_risk", "not_known", "Streams that messages_at_risk leaves out."),
        ("fsync_window_seconds", "window_s", "The longest that an acknowledged write can stay off the disk."),
    ):
        gauge(name, meaning, ["cluster"], [(row["cluster"], row[column]) for row in _by_cluster(streams)])
    gauge(
        "lost_messages",
        "The messages lost in the report's period, and in older incidents that are still open, at least.",
        ["cluster", "certainty"],
        [
            (each.name, kind, each.losses.messages(kind))
            for each in standing.clusters
            for kind in ("proven", "suspected")
        ],
    )
    events = [incident for incident in still_open if not incident.is_standing]
    capped(
        "incident",
        "1 for each open incident that is no standing risk.",
        [*OF_INCIDENT, "level"],
        [(*(getattr(each, name) for name in OF_INCIDENT), _level(each), 1) for each in events],
    )
    capped(
        "incident_messages",
        "The messages that it affects, at least.",
        ["incident_id", "cluster"],
        [(each.incident_id, each.cluster, each.messages) for each in events],
    )
    capped(
        "stream_messages_at_risk",
        "The most acknowledged messages that a power cut could take from the stream.",
        OF_STREAM,
        [[row[name] for name in (*OF_STREAM, "messages_at_risk_bound")] for row in streams],
    )
    capped(
        "stream_fsync_window_seconds",
        "The longest that its acknowledged writes can stay off the disk.",
        OF_STREAM,
        [[row[name] for name in (*OF_STREAM, "fsync_window_s")] for row in streams],
    )
    lost = "The messages that the stream has lost over the whole record, at least."
    capped("stream_lost_messages", lost, [*OF_STREAM, "certainty"], reader.result(LOSSES)[1])
    gauge("series_left_out", "The series beyond metrics.most_series.", ["metric"], left_out.items())
    return generate_latest(registry).decode()


def _by_cluster(streams: Sequence[Row]) -> Iterator[Row]:
    for cluster, group in groupby(sorted(streams, key=itemgetter("cluster")), itemgetter("cluster")):
        bounds, windows = zip(*((row["messages_at_risk_bound"], row["fsync_window_s"]) for row in group), strict=True)
        window_s = max((each for each in windows if each is not None), default=None)
        figures = {"streams": len(bounds), "at_risk": total(bounds), "not_known": bounds.count(None)}
        yield figures | {"cluster": cluster, "window_s": window_s}


def _level(incident: Incident) -> str:
    return incident.level or (incident.label if incident.silenced_until or incident.acceptance_reason else "ok")


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
