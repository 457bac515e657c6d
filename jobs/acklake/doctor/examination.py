"""Checks all that a deployment depends on, without landing a capture."""

import socket
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import urlsplit

from acklake.alerts.channels import channels_of
from acklake.capture.clusters.attendance import attendance
from acklake.capture.clusters.parts import domain_of
from acklake.capture.live import survey_servers
from acklake.capture.probes.account import try_probe
from acklake.doctor.lake import NEEDS, lake_checks, try_java
from acklake.doctor.probes import examine_probes
from acklake.errors import AcklakeError
from acklake.lake import raw
from acklake.lake.head import read_head
from acklake.lake.reader import Reader
from acklake.lake.spark.jars import verified_jars
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.lake.storage.location import open_source, open_storage
from acklake.model.snapshot import ServerRecord
from acklake.pipeline.notify import check_mail, send_test
from acklake.quality.suites import load_expectations
from acklake.settings import Settings
from acklake.text.logins import safe_to_show
from acklake.text.words import counted

# Well above the time that a capture takes, and well below the time between two.
CLOCK_SKEW_S = 60


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    detail: str  # what was seen; or the cause and the fix


def examine(settings: Settings, *, with_test_alerts: bool = False) -> Iterator[Diagnosis]:
    checks: dict[str, Callable[[], str]] = {
        "java": try_java,
        "jars": partial(_jars, settings),
        "spark": partial(_spark, settings),
        "lake": partial(_lake, settings),
        "suites": lambda: counted(len(load_expectations(settings.suites)), "expectation"),
        **{f"cluster {name}": partial(_cluster, settings, name) for name in settings.clusters},
        **{
            f"probes {name}": partial(examine_probes, name, cluster)
            for name, cluster in settings.clusters.items()
            if cluster.probes
        },
        **{f"sweep {safe_to_show(source)}": partial(_source, settings, source) for source in settings.sweep.sources},
        **({"patterns": partial(_patterns, settings)} if _cluster_patterns(settings) and settings.clusters else {}),
        "mail": lambda: check_mail(settings) or "not configured, so none is sent",
        **(_channel_checks(settings) if with_test_alerts else {}),
        **lake_checks(settings),  # last, since Spark is slow to start
    }
    passed: set[str] = set()
    for subject, check in checks.items():
        if not NEEDS.get(subject, set()) <= passed:
            continue
        try:
            yield Diagnosis(subject, True, check())
            passed.add(subject)
        except AcklakeError as error:
            yield Diagnosis(subject, False, str(error))


def _channel_checks(settings: Settings) -> dict[str, Callable[[], str]]:
    if not (channels := channels_of(settings)):
        raise AcklakeError("There is no channel to test. Set mail, slack, webhook, alertmanager or pagerduty.")
    return {f"channel {channel.label}": partial(send_test, settings, channel) for channel in channels}


def _jars(settings: Settings) -> str:
    jars = verified_jars(settings, s3=not isinstance(open_storage(settings), FolderStorage))
    return f"{counted(len(jars), 'jar')} in {jars[0].parent}, with the right checksums"


def _spark(settings: Settings) -> str:
    master = settings.spark.master
    if not master.startswith("spark://"):
        return f"the master is {master}"
    for address in master.removeprefix("spark://").split(","):
        try:
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 7077), timeout=10).close()
        except (OSError, ValueError):
            continue
        return f"the master at {address} answers"
    raise AcklakeError(f"No Spark master answers at {master}. Start it, or correct spark.master.")


def _lake(settings: Settings) -> str:
    storage = open_storage(settings)
    head = read_head(storage)
    _try_writing(storage)
    reader = Reader.of_lake(storage, head)
    for table in head.versions:
        reader.rows(f"SELECT * FROM {table} LIMIT 1")
    tables, waiting = counted(len(head.versions), "readable table"), counted(len(raw.inbox(storage)), "capture")
    return f"{storage.location} is writable: format {head.format}, {tables}, {waiting} waiting for a run"


def _try_writing(storage: Storage) -> None:
    key = f"probe-{uuid.uuid4().hex}"
    swaps = [storage.swap(key, None, b"1"), storage.swap(key, None, b"2"), storage.swap(key, b"1", b"3")]
    storage.delete(key)
    if swaps != [True, False, True]:
        raise AcklakeError(
            f"{storage.location} does not honour conditional writes (If-None-Match, If-Match), on which the lease "
            "depends. Upgrade the S3 server, or use a folder."
        )


def _cluster(settings: Settings, name: str) -> str:
    survey = survey_servers(settings.clusters[name], named=True)
    capture = survey.first_capture(name)
    servers = capture.servers
    for part in (servers, *survey.parts[1:]):
        _require_all_of(part)
    if capture.rejects:
        raise AcklakeError(f"{capture.rejects[0].source}: {capture.rejects[0].reason}")
    for probe in settings.clusters[name].probes:
        if reason := try_probe(settings.clusters[name], probe, servers):
            raise AcklakeError(f"The probe of the account {probe.account} cannot read it: {reason}.")
    assert capture.captured_at
    clocks = {server.server: server.jsz.now for server in servers if server.jsz and server.jsz.now}
    skews = {server: (now - capture.captured_at).total_seconds() for server, now in clocks.items()}
    wrong = [f"{server} by {skew:+,.0f} s" for server, skew in skews.items() if abs(skew) > CLOCK_SKEW_S]
    note = f"; clocks differ from this host's ({', '.join(wrong)}), so check NTP" if wrong else ""
    if others := [domain_of(part) or part[0].server for part in survey.parts[1:]]:
        note += f"; so did other JetStream domains, each a cluster of its own ({', '.join(others)})"
    return f"{counted(len(servers), 'server')} answered{note}"


def _require_all_of(servers: list[ServerRecord]) -> None:
    seen = attendance(servers)
    problems = [f"{server.server}: {server.error}" for server in servers if server.error]
    if missing := seen.expected - seen.answered:
        causes = " ".join(filter(None, [seen.absence, *problems[:1]]))
        raise AcklakeError(f"{missing} of {counted(seen.expected, 'server')} did not answer. {causes}")
    if problems:
        raise AcklakeError(problems[0])


def _cluster_patterns(settings: Settings) -> set[str]:
    return (
        {each.cluster for each in settings.budgets}
        | {each.cluster for each in settings.routes}
        | settings.mail.clusters.keys()
    )


def _patterns(settings: Settings) -> str:
    """No failure, since a pattern may be meant for imported captures."""
    idle = [
        each for each in _cluster_patterns(settings) if not any(fnmatchcase(name, each) for name in settings.clusters)
    ]
    matched = f"{', '.join(sorted(idle))} matches no" if idle else "each matches a"
    return f"in budgets, routes and mail.clusters, {matched} configured cluster"


def _source(settings: Settings, location: str) -> str:
    return counted(len(open_source(settings, location).entries()), "file")
