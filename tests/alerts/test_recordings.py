"""Recordings of busy clusters through the rules, the suites and a webhook, round by round, with no Spark."""

from collections import defaultdict

import pyarrow as pa
from deltalake import write_deltalake

from acklake.lake.arrow import arrow_schema
from acklake.lake.head import Head, write_head
from acklake.lake.raw import land
from acklake.lake.schemas import table_key
from acklake.lake.storage.location import open_storage
from acklake.pipeline import notify
from acklake.pipeline.capture import land_files
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.bookkeeping import bookkeeping_rows
from acklake.pipeline.judging.in_process import judge_in_process
from acklake.quality.evidence import Evidence, run_suites
from acklake.quality.suites import load_expectations
from acklake.settings import Settings
from tests.support.command import run_command
from tests.support.stories import held, story

READ_BY_ALERTS = ("captures", "server_states", "incidents", "validations")


def told_round_by_round(storage, manifests, hook):
    """Each change that the webhook heard, with every cluster one capture further on at each run."""
    # However old the recordings are, they count as news.
    settings, series, told = Settings(webhook={"url": hook.url}, stale_after_s=1e10), defaultdict(list), []
    for manifest in sorted(manifests, key=lambda each: each.captured_at):
        series[manifest.cluster].append(manifest)
    for version in range(max(map(len, series.values()))):
        tables = judged(storage, [each for rounds in series.values() for each in rounds[: version + 1]], settings)
        for name in READ_BY_ALERTS:
            write_deltalake(storage.uri(table_key(name)), tables[name], mode="overwrite")
        write_head(storage, Head(versions=dict.fromkeys(READ_BY_ALERTS, version)))
        hook.bodies.clear()
        notify.send_alerts(settings)
        told += [change for body in hook.bodies for change in body["changes"]]
    return told


def judged(storage, manifests, settings):
    batch = plan_batch(manifests, {}, lambda *_: [])
    tables = {
        "incidents": table("incidents", []),
        "captures": table("captures", bookkeeping_rows(manifests)["captures"]),
    }
    tables |= judge_in_process(storage, manifests, batch, settings)
    newest = [row["capture_id"] for row in batch.rounds if row["round"] == row["last_round"]]
    policy = [each for each in load_expectations(None) if not each.is_contract]
    results = run_suites(policy, Evidence(tables, tables.__getitem__, newest, []), "test")
    return tables | {"validations": table("validations", results)}


def table(name, rows):
    return pa.Table.from_pylist(rows, arrow_schema(name))


def test_healthy_clusters_alert_for_nothing_but_a_deleted_bucket_and_every_power_cut_alerts(live, hook):
    healthy, cuts = ({folder.name for folder in live.glob(kind)} for kind in ("healthy-*", "fault-power-*"))
    storage = open_storage(Settings())
    landed = [land_files(storage, sorted((live / case).glob("[0-9]*")), case, None) for case in sorted(healthy | cuts)]

    told = told_round_by_round(storage, [each.manifest for case in landed for each in case], hook)

    of_healthy = [each for each in told if each["cluster"] not in cuts]
    assert [(each["stream"], each["change"], each["level"]) for each in of_healthy] == [
        ("KV_doomed", "opened", "warning")
    ], [(each["cluster"], each["summary"]) for each in of_healthy]
    of_a_cut = ("sequence_regression", "unverified_restart")
    assert {each["cluster"] for each in told if each["rule"] in of_a_cut and each["change"] == "opened"} == cuts
    assert (len(healthy), len(cuts)) == (10, 6)


def test_replicas_that_go_uncompared_for_an_hour_show_in_the_status_and_the_report_alone(hook, tmp_path):
    rounds = [(held(1, n, n // 2), held(1, n + 5, n // 2 + 20), held(1, n + 9, n // 2 + 40)) for n in (200, 400)]
    storage = open_storage(Settings())
    manifests = [
        land(storage, each)[0] for each in story("prod", held(1, 50), *rounds, step_s=1800, retention="workqueue")
    ]

    assert told_round_by_round(storage, manifests, hook) == []

    run_command("report")
    for text in (run_command("status").out, (tmp_path / "report.html").read_text()):
        assert "have not shown that its replicas agree since" in text
