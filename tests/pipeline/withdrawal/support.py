"""Evidence with clocks of one's choosing."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from acklake.capture.snapshot import snapshot_capture
from acklake.lake import raw
from acklake.lake.reader import Reader
from acklake.pipeline.withdrawal.work import plan_work
from tests.support.command import run_command
from tests.support.lakes import CASE, storage_of

YEAR = timedelta(days=365)


def now():
    return datetime.now(UTC)


def with_clocks(capture, **clocks):
    records = raw.server_records(capture)
    for record in records:
        record.jsz.now = clocks.get(record.server, record.jsz.now)
    return snapshot_capture(records, source=capture.source, cluster=capture.cluster)


def collected(capture, at):
    return replace(capture, live=True, captured_at=at)


def land(*captures, lake="lake"):
    return [raw.land(storage_of(lake), capture)[0].capture_id for capture in captures]


def saved(corpus, folder, servers=("n1", "n2", "n3"), **clocks):
    """The first round of a recording, as files."""
    Path(folder).mkdir()
    for server in servers:
        for file in (corpus / CASE / "01").glob(f"{server}.*"):
            reply = json.loads(file.read_text()) | ({"now": clocks[server].isoformat()} if server in clocks else {})
            Path(folder, file.name).write_text(json.dumps(reply))
    return folder


def imported(*arguments):
    outcome = run_command("import", *arguments, "--format", "json")
    return outcome.json[0], outcome.err


def next_work():
    storage = storage_of("lake")
    return plan_work(storage, Reader.of_lake(storage), raw.inbox(storage))
