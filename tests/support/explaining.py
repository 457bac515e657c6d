"""From captures to the screen of `acklake explain`, with no Spark."""

import io
import re
import tempfile
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path

from deltalake import write_deltalake

from acklake.lake.head import Head, write_head
from acklake.lake.raw import land
from acklake.lake.reader import Reader
from acklake.lake.schemas import table_key
from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.in_process import judge_in_process
from acklake.report.explanation_text import explanation_lines
from acklake.report.terminal import show
from acklake.settings import Settings
from acklake.status.explanation.evidence import read_explanation
from acklake.status.records import Incident, record
from tests.support.made_up import MadeUpLake


def incident_of(row):
    """What the row does not say is unknown, or else a plain case of divergence."""
    plain = {"incident_id": "abc", "rule": "replica_divergence", "severity": "critical", "certainty": "proven"}
    plain |= {"stream": "S", "servers": ["n2"], "trusted": [], "summary": "", "opened_by": "", "shown_by": ""}
    return record(Incident, dict.fromkeys(field.name for field in fields(Incident)) | plain | row)


def tables_from(captures, **rows):
    """The tables that the rules make of the captures. `rows` gives those of other tables."""
    with tempfile.TemporaryDirectory() as folder:
        storage = FolderStorage(Path(folder))
        manifests = [land(storage, capture)[0] for capture in captures]
        tables = judge_in_process(
            storage,
            manifests,
            plan_batch([each for each in manifests if each.kind == "snapshot"], {}, lambda *_: []),
            Settings(),
        )
    lake = MadeUpLake()
    lake.rows.update(rows, captures=[manifest.model_dump() for manifest in manifests])
    return tables | {table: lake.arrow(table) for table in list(lake.rows)}


def write_lake(captures, folder="lake"):
    """As `run` would leave it, with each open incident failing at its own severity."""
    storage, tables = FolderStorage(Path(folder)), tables_from(captures)
    for capture in captures:
        land(storage, capture)
    suites = MadeUpLake()
    suites.rows["incidents"] = tables["incidents"].to_pylist() if "incidents" in tables else []
    tables["validations"] = suites.validate().arrow("validations")
    for table, rows in tables.items():
        write_deltalake(storage.uri(table_key(table)), rows)
    write_head(storage, Head(versions=dict.fromkeys(tables, 0)))
    return folder


def reader_of(captures, **rows):
    return Reader(tables_from(captures, **rows).get)


def explained(reader, rule):
    (row,) = reader.rows("FROM incidents WHERE rule = $rule", {"rule": rule})
    return read_explanation(reader, incident_of(row))


def screen(explanation):
    with redirect_stdout(io.StringIO()) as out:
        show(*explanation_lines(explanation))
    return re.sub(r"\x1b\[[\d;]*m", "", out.getvalue()).splitlines()
