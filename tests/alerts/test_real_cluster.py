"""A real cluster is damaged and repaired, and a real mail server hears of each once."""

import json
from pathlib import Path

import pytest

from tests.support.damage import cut_a_block, fill_blocks, repair
from tests.support.nats_cluster import NatsCluster


@pytest.mark.system
def test_one_alert_over_three_runs_and_one_on_resolution(acklake, mailpit, tmp_path):
    def look():
        acklake("collect")
        acklake("run")
        return mailpit.subjects()

    with NatsCluster(tmp_path / "nats") as cluster:
        mail = "\n".join(f"mail.{name} = {json.dumps(value)}" for name, value in mailpit.settings().items())
        Path("acklake.toml").write_text(
            f"stale_after_s = 86400\nclusters.prod.urls = {json.dumps(cluster.monitoring_urls)}\n{mail}"
        )
        fill_blocks(cluster, "ORDERS")
        acklake("collect")
        assert cut_a_block(cluster, "n2", "ORDERS") > 0
        acklake("collect")  # a difference counts once a second capture confirms it

        opened = "[acklake] CRITICAL: Replicas differ in prod / APP / ORDERS"
        assert [look(), look(), look()] == [[opened]] * 3
        assert "The copy to trust is on n1, n3." in mailpit.messages()[0].get_body(["plain"]).get_content()

        repair(cluster, "ORDERS", "n1")
        assert look() == [opened, "[acklake] RESOLVED: Replicas differ in prod / APP / ORDERS"]

    acklake("run")
    assert len(mailpit.subjects()) == 2
