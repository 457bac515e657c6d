import pytest

from acklake.capture.probes.batches import BatchGuard
from acklake.model.snapshot import Group, Jsz, ServerRecord


def server(name, version="2.15.3", size=3, leader="n1"):
    jsz = Jsz(server_id=f"id-{name}", meta_cluster=Group(leader=leader, cluster_size=size))
    return ServerRecord(server=name, version=version, jsz=jsz)


@pytest.mark.parametrize("version", ["2.11.0", "2.11.12", "2.12.2", "2.12.10", "2.15.3", "3.0.0"])
def test_batches_are_allowed_where_every_server_is_safe(version):
    assert BatchGuard([server("n1"), server("n2"), server("n3", version)]).objection is None


@pytest.mark.parametrize(
    "version",
    ["2.12.0", "2.12.1", "v2.12.1", "2.12.0-preview.2", "2.12.2-RC.1", "2.14.0-dev", "2.10.29", "?", "", None],
)
def test_one_server_that_is_not_known_to_be_safe_forbids_them(version):
    assert "n3" in BatchGuard([server("n1"), server("n2"), server("n3", version)]).objection


def test_so_does_a_silent_server_whatever_it_ran_before():
    silent = ServerRecord(server="n4", version="2.15.3", error="no answer")
    assert "n4 is silent" in BatchGuard([server("n1"), server("n2"), server("n3"), silent]).objection


def test_so_do_members_that_were_never_asked_and_another_domains_servers_do_not_stand_in_for_them():
    hub = [server(name, size=5) for name in ("n1", "n2", "n3")]
    leaves = [server(name, size=2, leader="l1") for name in ("l1", "l2")]
    assert "3 of the cluster's 5 servers" in BatchGuard([*hub, *leaves]).objection


def test_so_does_an_answer_from_a_server_that_the_snapshot_does_not_know():
    guard = BatchGuard([ServerRecord(server="n1", version="2.15.3", jsz=Jsz(server_id="id-n1"))])
    guard.hear("n1", "id-n1")
    assert guard.objection is None
    guard.hear("leaf", "id-leaf")
    guard.hear("n1", "id-n1")
    assert "leaf answered" in guard.objection
