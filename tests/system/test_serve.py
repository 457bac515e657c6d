"""`acklake serve` at its shipped settings, from a real power cut to a page and its end, while all around it breaks."""

import json
import signal

import pytest

from acklake.drill.lab.disks import require_disks
from acklake.errors import AcklakeError
from tests.support.command import run_command
from tests.support.paging import Alertmanager, scraping
from tests.support.power_cuts import PER_SECOND, Publishers, cluster_on_disks
from tests.support.processes import ROOT, kill_tree
from tests.support.s3_server import S3Server
from tests.support.serving import Serve

pytestmark = pytest.mark.system

PANELS = json.loads((ROOT / "infra" / "grafana" / "acklake.json").read_text())["panels"]


def lose_acks(cluster, cut_power, publishers):
    for disk in cluster.disks.values():
        disk.sync()
    publishers.wait_for_acks(6 * PER_SECOND)
    cut_power(*cluster.nodes)
    cluster.start(*cluster.nodes, wait=False)
    publishers.wait_for_acks(8 * PER_SECOND)


def test_no_page_is_lost_to_an_outage_of_s3_a_kill_or_a_dead_jvm(tmp_path, hook, monkeypatch):
    try:
        require_disks()
    except AcklakeError as error:
        pytest.skip(str(error))
    with (
        cluster_on_disks(tmp_path / "servers") as (cluster, cut_power),
        S3Server(tmp_path / "s3") as s3,
        Alertmanager(tmp_path, hook.url) as manager,
    ):
        cluster.create_stream("ORDERS")
        monkeypatch.setenv("ACKLAKE_S3_ENDPOINT", s3.endpoint)
        lake = ("--lake", s3.new_lake())
        with (
            Publishers(cluster, ["ORDERS"]) as publishers,
            Serve(tmp_path, *cluster.monitoring_urls, *lake, ACKLAKE_ALERTMANAGER_URL=manager.url) as serve,
            scraping(tmp_path, f"127.0.0.1:{serve.port}") as ask,
        ):
            assert manager.firing() == []
            s3.stop()
            lose_acks(cluster, cut_power, publishers)
            serve.wait_for(serve.spooled, "the capture to wait for the lake")
            assert serve.get("healthz") == "ok\n"
            kill_tree(serve.process)
            s3.start()
            serve.start()
            serve.wait_for(serve.jvms, "a run")[0].send_signal(signal.SIGKILL)

            (page,) = serve.wait_for(lambda: manager.firing(rule="sequence_regression"), "the page")
            assert (page["labels"]["severity"], page["labels"]["stream"]) == ("critical", "ORDERS")
            assert "at least" in page["annotations"]["description"]
            assert any("The task process of acklake serve failed" in message for message in serve.messages)

            serve.wait_for(lambda: ask('ALERTS{alertname="AcklakeIncident"}'), "the shipped rule")
            queries = {panel["title"]: panel["targets"][0]["expr"].replace("$cluster", "lab") for panel in PANELS}
            assert [title for title, query in queries.items() if not ask(query)] == []
            assert [series["value"][1] for series in ask(queries["Verdict"])] == ["3"]

            incident = page["labels"]["incident"]
            run_command("resolve", incident, "--note", "published again", *lake)
            serve.wait_for(
                lambda: any(
                    (b["status"], b["commonLabels"]["incident"]) == ("resolved", incident) for b in hook.bodies
                ),
                "the resolution",
            )
            serve.stop()
            assert serve.messages[-1] == "Stopped."
