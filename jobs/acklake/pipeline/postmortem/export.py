"""One incident as one archive: its captures, a timeline and a chart. The captures are judged alone before they go."""

import logging
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from acklake.capture.exported.folders import CAPTURES_FOLDER, CHART_FILE, TIMELINE_FILE
from acklake.capture.exported.masking import Mask
from acklake.errors import AcklakeError
from acklake.lake.raw import MANIFEST_FILE, Capture, describe, land, sealed
from acklake.lake.reader import Reader
from acklake.lake.storage.base import FolderStorage
from acklake.lake.storage.location import open_storage
from acklake.pipeline.incidents import find_incident
from acklake.pipeline.judging.alone import judge_alone, reader_of, spark_on_demand
from acklake.pipeline.postmortem.surroundings import captures_around
from acklake.report.timeline import incident_chart, timeline_markdown
from acklake.settings import Settings
from acklake.status.explanation.evidence import read_explanation
from acklake.status.records import Incident, record

log = logging.getLogger(__name__)

# How many snapshots go before each of the incident's moments. More are tried if these do not show it.
WIDTHS = (3, 12, 100)
SUBJECT = ("rule", "account", "stream", "consumer")
FINDING = ("opened_at", "severity", "certainty", "servers", "from_seq", "to_seq", "messages")
NOT_ALONE = (
    "Judged alone at the default settings, the captures around {} {}. It rests on a budget or a protection in your "
    "settings, or on much older captures."
)


@dataclass(frozen=True)
class Export:
    file: Path
    captures: int
    incident_id: str  # in the archive
    is_masked: bool


def export(settings: Settings, incident_id: str, out: Path | None = None, *, mask: bool = False) -> Export:
    storage = open_storage(settings)
    reader = Reader.of_lake(storage)
    incident = find_incident(reader, settings, incident_id)
    with ExitStack() as stack:
        for width in WIDTHS:
            captures, wanted = captures_around(storage, reader, incident, width), incident
            if mask:
                captures, wanted = _masked(captures, incident)
            alone = _judged(stack, settings, captures)
            found = _closest(alone, wanted)
            if found and not _differences(found, wanted):
                break
        else:
            if mask and not found:
                raise AcklakeError(NOT_ALONE.format(incident.incident_id, "do not show it") + " Leave --mask out.")
            log.warning(NOT_ALONE.format(incident.incident_id, "show it otherwise" if found else "do not show it"))
        # A masked archive is written from the masked captures alone, so no note or summary can bring a name back.
        reader, incident = (alone, found) if mask and found else (reader, incident)
        story = read_explanation(reader, incident)
        chart = incident_chart(reader, story)
    file = out or Path(f"incident-{incident.incident_id}.zip")
    timeline = timeline_markdown(story, chart=CHART_FILE if chart else None, archive=file.name, is_masked=mask)
    _write(file, captures, {TIMELINE_FILE: timeline.encode()} | ({CHART_FILE: chart} if chart else {}))
    return Export(file.resolve(), len(captures), incident.incident_id, mask)


def _masked(captures: list[Capture], incident: Incident) -> tuple[list[Capture], Incident]:
    mask = Mask(captures)
    return list(map(mask.over, captures)), replace(
        incident,
        account=mask.name("account", incident.account),
        stream=mask.name("stream", incident.stream),
        consumer=mask.name("consumer", incident.consumer),
        servers=sorted(str(mask.name("server", server)) for server in incident.servers),
    )


def _judged(stack: ExitStack, settings: Settings, captures: Sequence[Capture]) -> Reader:
    storage = FolderStorage(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="acklake-"))))
    manifests = [land(storage, capture)[0] for capture in captures]
    defaults = settings.model_copy(update={"budgets": [], "protected": []})
    return reader_of(judge_alone(spark_on_demand(stack, settings, manifests), storage, manifests, defaults)[0])


def _closest(reader: Reader, wanted: Incident) -> Incident | None:
    incidents = (record(Incident, row, level=row["severity"], why_no_level="") for row in reader.rows("FROM incidents"))
    alike = [each for each in incidents if all(getattr(each, name) == getattr(wanted, name) for name in SUBJECT)]
    return min(alike, key=lambda each: _differences(each, wanted), default=None)


def _differences(found: Incident, wanted: Incident) -> int:
    return sum(getattr(found, name) != getattr(wanted, name) for name in FINDING)


def _write(file: Path, captures: Sequence[Capture], for_people: dict[str, bytes]) -> None:
    members = dict(for_people)
    for capture in captures:
        manifest = describe(capture)
        for name, content in {MANIFEST_FILE: sealed(manifest), **capture.files}.items():
            assert isinstance(content, bytes)
            members[f"{CAPTURES_FOLDER}/{manifest.capture_id}/{name}"] = content
    try:
        with zipfile.ZipFile(file, "x", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    except OSError as error:
        raise AcklakeError(f"Cannot write {file}: {error.strerror}. Choose another --out.") from None
