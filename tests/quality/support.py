"""Suites over made-up rows."""

import json
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa

from acklake.lake.arrow import arrow_schema
from acklake.lake.reader import Reader
from acklake.quality.evidence import BROKEN_CONTRACTS, Evidence, run_suites
from acklake.quality.suites import load_expectations
from tests.support.made_up import MadeUpLake


def table(name, rows):
    return pa.Table.from_pylist(rows, arrow_schema(name))


def write_suite(name, *expectations, **meta):
    Path("suites").mkdir(exist_ok=True)
    Path("suites", f"{name}.json").write_text(json.dumps({"name": name, "meta": meta, "expectations": expectations}))


def expect(kind, severity="critical", **kwargs):
    return {"type": f"expect_column_{kind}", "severity": severity, "kwargs": kwargs}


class JudgedLake(MadeUpLake):
    """Its `validations` come from the real suites."""

    def arrow(self, name):
        return table(name, self.rows[name])

    def run(self, *added, spark=None, only=None):
        """As a run that adds these captures. With `spark`, Spark holds the rows, as it does those of a large job."""
        expectations = load_expectations(Path("suites") if Path("suites").exists() else None)
        hold = spark.createDataFrame if spark else lambda rows: rows
        new = {name: [row for row in rows if row.get("capture_id") in added] for name, rows in self.rows.items()}
        snapshots = [row for row in self.rows["captures"] if row["kind"] == "snapshot"]
        in_order = sorted(snapshots, key=lambda row: row["captured_at"])
        evidence = Evidence(
            new={name: hold(table(name, rows)) for name, rows in new.items() if rows},
            stored=lambda name: hold(self.arrow(name)),
            newest=list({row["cluster"]: row["capture_id"] for row in in_order}.values()),
            runs=[],
            broken=Reader(self.arrow).rows(BROKEN_CONTRACTS),
            spark=spark and (lambda: spark),
        )
        chosen = [each for each in expectations if only in (None, each.suite)]
        with patch("acklake.lake.spark.frames.is_small", return_value=False) if spark else nullcontext():
            rows = run_suites(chosen, evidence, f"v{len(self.rows['validations'])}")
        self.rows["validations"] += rows
        return rows

    def failures(self, *columns):
        return sorted(self.reader().result(f"SELECT {', '.join(columns)} FROM standing_failures")[1], key=repr)
