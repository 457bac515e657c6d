"""A real Prometheus and a real exporter beside a real cluster, through two faults and three innocent changes."""

import json
import time
import urllib.request
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from acklake.drill.lab.disks import require_disks
from acklake.errors import AcklakeError
from tests.support.command import sql
from tests.support.damage import cut_a_block, fill_blocks
from tests.support.power_cuts import cluster_on_disks
from tests.support.processes import find_tool, free_port, kill, spawn, wait_for

pytestmark = pytest.mark.system


class Scraper:
    def __init__(self, stack, folder, cluster):
        self.stack, self.folder, self.cluster = stack, folder, cluster
        targets = self.start_exporters()
        jobs = [{"job_name": job, "static_configs": [{"targets": targets}]} for job in ("nats", "nats-again")]
        (folder / "prometheus.yml").write_text(
            json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs})
        )
        self.url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
        files = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb")
        self.start(find_tool("prometheus", "apt-get install prometheus"), *files, f"--web.listen-address={address}")

    def start_exporters(self):
        """One beside each server, as the Helm chart has it."""
        exporter, ports = find_tool("prometheus-nats-exporter", "make servers"), []
        for url in self.cluster.monitoring_urls:
            ports.append(free_port())
            self.start(exporter, "-addr", "127.0.0.1", "-port", ports[-1], "-varz", "-jsz=all", "-prefix=nats", url)
        return [f"127.0.0.1:{port}" for port in ports]

    def start(self, *command):
        self.stack.callback(kill, spawn(command, self.folder / "scraping.log"))

    def catch_up(self, after_s=0):
        """Until every server has been scraped anew."""
        query = (
            f'count(count by (server_name) (timestamp(nats_stream_last_seq{{job="nats"}}) > {time.time() + after_s}))'
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def count():
            with direct.open(f"{self.url}/api/v1/query?{urlencode({'query': query})}", timeout=10) as reply:
                return int(json.load(reply)["data"]["result"][0]["value"][1])

        wait_for(lambda: count() == len(self.cluster.nodes), "a scrape of every server")


def test_the_faults_are_found_and_the_rest_is_not_critical(tmp_path, acklake):
    try:
        require_disks()
    except AcklakeError as error:
        pytest.skip(str(error))
    with cluster_on_disks(tmp_path / "servers") as (cluster, cut_power), ExitStack() as stack:
        scraper = Scraper(stack, tmp_path, cluster)
        fill_blocks(cluster, "DAMAGED")
        for stream in ("CUT", "LED", "PURGED", "REMADE"):
            cluster.create_stream(stream)
            cluster.publish(f"{stream.lower()}.new", 50)
            cluster.wait_until_level(stream)
        for node in cluster.nodes:  # an orderly stop writes everything out
            cluster.stop(node)
        for disk in cluster.disks.values():
            disk.sync()
        cluster.start(*cluster.nodes)
        acked = wait_for(lambda: cluster.publish("cut.new", 100), "CUT to take writes")
        cluster.wait_until_level("CUT")
        scraper.catch_up()

        cut_power(*cluster.nodes)
        cluster.start(*cluster.nodes)
        kept = wait_for(lambda: cluster.api("STREAM.INFO.CUT")["state"], "CUT to have a leader")["last_seq"]
        assert kept < acked
        scraper.catch_up(1)
        cluster.publish("cut.new", 200)
        lacking = cut_a_block(cluster, "n3", "DAMAGED")
        scraper.catch_up()

        def step_down():
            leader = cluster.api("STREAM.INFO.LED")["cluster"]["leader"]
            cluster.api("STREAM.LEADER.STEPDOWN.LED")
            return wait_for(lambda: cluster.api("STREAM.INFO.LED")["cluster"]["leader"] != leader, "another leader", 20)

        wait_for(step_down, "LED to change its leader")
        wait_for(lambda: cluster.api("STREAM.PURGE.PURGED"), "the purge")
        cluster.api("STREAM.DELETE.REMADE")
        cluster.create_stream("REMADE")
        cluster.publish("remade.new", 5)
        scraper.catch_up(12)  # expiry could explain a difference that is younger
        acklake("backfill", scraper.url, "--since", "1h", "--lake", "lake")

    acklake("run", "--lake", "lake")
    incidents = sql("lake", "FROM incidents WHERE cluster = 'lab' AND severity = 'critical'")
    critical = {(row["stream"], row["rule"]): row for row in incidents}
    assert critical.keys() == {("CUT", "sequence_regression"), ("DAMAGED", "replica_divergence")}
    loss, damage = critical["CUT", "sequence_regression"], critical["DAMAGED", "replica_divergence"]
    assert (loss["is_loss"], loss["from_seq"], loss["to_seq"]) == (True, kept + 1, acked)
    assert (damage["servers"], damage["messages"]) == (["n3"], lacking)
    assert {"stream": "REMADE"} in sql("lake", "SELECT stream FROM findings WHERE rule = 'stream_vanished'")
    assert {"stream": "CUT"} in sql("lake", "SELECT stream FROM losses")
