"""What `acklake explain` prints is pasted into a shell, and must leave a real cluster's streams as they were set up.

The lake knows nothing of the streams' settings, as with a paste or an old capture.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import pytest

from acklake.status.advice import advise
from tests.support.command import run_command
from tests.support.damage import holders, scale, wait_for_copies
from tests.support.explaining import incident_of
from tests.support.ledgers import acks, write
from tests.support.made_up import MadeUpLake
from tests.support.nats_cluster import SYS_LOGIN, NatsCluster
from tests.support.operator import Operator, commands
from tests.support.processes import wait_for

pytestmark = [pytest.mark.system, pytest.mark.servers]

ODD = "a';$(touch${IFS}pwned)`id`\"#ü\x1b"
BUCKET = {"max_msgs_per_subject": 64, "discard": "new", "allow_rollup_hdrs": True, "deny_delete": True}
STREAMS = {
    "PLAIN": {
        **{"max_age": 10**17, "max_msgs": 2**63 - 1, "compression": "s2", "metadata": {"num_replicas": "3"}},
        **{"placement": {"cluster": "lab"}, "deny_purge": True, "consumer_limits": {"max_ack_pending": 500}},
        "republish": {"src": "plain.*", "dest": "copy.{{wildcard(1)}}"},
    },
    "QUIET": {"no_ack": True},
    "QUEUE": {"retention": "workqueue"},
    # Each of the last four is a setting that `nats kv edit` resets, or fails on.
    "KV_SETTINGS": {
        **BUCKET,
        "subjects": ["$KV.SETTINGS.>"],
        "republish": {"src": "$KV.SETTINGS.*", "dest": "changed.{{wildcard(1)}}"},
        **{"allow_direct": False, "duplicate_window": 10**9, "max_consumers": 50, "allow_msg_ttl": True},
    },
    "OBJ_FILES": {"subjects": ["$O.FILES.>"], "discard": "new", "allow_rollup_hdrs": True, "allow_direct": True},
    "MIRROR": {"mirror": {"name": "ORIGIN", "opt_start_time": "2020-01-01T00:00:00Z"}},
    "SOURCED": {"subjects": [], "sources": [{"name": "ORIGIN", "filter_subject": "origin.>"}]},
    "SEALED": {},
    ODD: {"subjects": ["odd.>"]},
}
CONSUMERS = {
    "inherits": {},
    "three": {"num_replicas": 3, "max_deliver": 5, "backoff": [10**12, 10**13], "metadata": {"team": "a"}},
    "-two';$(id)": {"num_replicas": 2},
    "one": {"num_replicas": 1},
    "passing": {"durable_name": "", "name": "passing", "num_replicas": 3, "inactive_threshold": 10**12},
}
MESSAGES = 20


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with NatsCluster(tmp_path_factory.mktemp("nats")) as cluster:
        yield cluster


def explain(rule, stream, version="2.15.3", **fields):
    """The lines of the screen, and the lake."""
    lake = MadeUpLake()
    lake.capture(version=version)
    incident_id = f"{len(list(Path().glob('lake-*'))):012x}"
    lake.incident(rule, stream=stream, incident_id=incident_id, **fields)
    folder = lake.validate().write(Path(f"lake-{incident_id}").absolute())
    return run_command("explain", incident_id, "--lake", folder).out.splitlines(), folder


def fill(cluster, name, consumers=CONSUMERS, **config):
    subjects = cluster.create_stream(name, **config)["config"].get("subjects")

    async def publish(connection):
        for _ in range(MESSAGES):
            await connection.publish(subjects[0].replace(">", "new"), b"x")
        await connection.flush()

    def is_filled():
        if subjects:
            cluster.run(publish)  # without acks, which a no_ack stream would not give
        return cluster.api(f"STREAM.INFO.{name}")["state"]["last_seq"] >= MESSAGES

    wait_for(is_filled, f"{name} to fill", 30)
    for consumer, settings in consumers.items():
        request = {"stream_name": name, "config": {"durable_name": consumer, "ack_policy": "explicit", **settings}}
        cluster.api(f"CONSUMER.CREATE.{name}.{consumer}", request)
        acknowledge(cluster, name, consumer)
    wait_for(lambda: copies_agree(cluster, name), f"the copies of {name} to agree", 15)


def copies_agree(cluster, stream):
    states = [cluster.stream_details(node, stream)[0]["state"] for node in holders(cluster, stream)]
    # A server counts only the consumers that it hosts.
    return len(states) == 3 and all(
        state | {"consumer_count": 0} == states[0] | {"consumer_count": 0} for state in states
    )


def acknowledge(cluster, stream, consumer):
    async def one_message(connection):
        inbox = await connection.subscribe(connection.new_inbox())
        await connection.publish(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}", b"1", reply=inbox.subject)
        await (await inbox.next_msg(10)).ack_sync(10)

    wait_for(lambda: cluster.run(one_message) is None, f"{consumer} to deliver", 30)


def set_up(cluster, stream):
    """All that a repair must leave alone."""
    info, listing = cluster.api(f"STREAM.INFO.{stream}"), cluster.api(f"CONSUMER.LIST.{stream}")
    assert not listing.get("missing")
    assert copies_agree(cluster, stream)
    for row in listing["consumers"]:
        row["config"].setdefault("pause_until", "0001-01-01T00:00:00Z")  # the CLI's way to write "not paused"
    return {
        "config": info["config"],
        "messages": [info["state"][name] for name in ("messages", "bytes", "first_seq", "last_seq", "last_ts")],
        "consumers": {
            row["name"]: (row["config"], 1 + len(row["cluster"].get("replicas", [])), row["ack_floor"]["stream_seq"])
            for row in listing["consumers"]
        },
    }


def settled(cluster, stream):
    return wait_for(lambda: set_up(cluster, stream), f"{stream} to answer", 15)


def assert_as_before(cluster, stream, before):
    try:
        wait_for(lambda: set_up(cluster, stream) == before, f"{stream} to settle", 30)
    except TimeoutError:
        assert set_up(cluster, stream) == before


def lead(cluster, stream, server):
    def leads():
        if cluster.api(f"STREAM.INFO.{stream}")["cluster"]["leader"] == server:
            return True
        return not cluster.api(f"STREAM.LEADER.STEPDOWN.{stream}", {"placement": {"preferred": server}})

    wait_for(leads, f"{server} to lead", 30)


def mark_copies(cluster, stream):
    for node in holders(cluster, stream):
        (cluster.stream_folder(node, stream) / "old").touch()


def old_copies(cluster, stream):
    return [node for node in cluster.nodes if (cluster.stream_folder(node, stream) / "old").exists()]


@pytest.fixture(scope="module")
def rebuilt(cluster, tmp_path_factory):
    """Every kind of stream is rebuilt from n1, side by side. For each: its set-up before, and the repair's outcome."""
    fill(cluster, "ORIGIN", {})
    repairs = {}
    with chdir(tmp_path_factory.mktemp("shell")), ThreadPoolExecutor(len(STREAMS)) as pool:
        for place, (name, config) in enumerate(STREAMS.items()):
            fill(cluster, name, CONSUMERS if name != "QUEUE" else {"three": CONSUMERS["three"]}, **config)
            if name == "SEALED":
                cluster.api("STREAM.UPDATE.SEALED", cluster.api("STREAM.INFO.SEALED")["config"] | {"sealed": True})
            lead(cluster, name, "n1" if place % 2 else "n2")
            mark_copies(cluster, name)
            repairs[name] = settled(cluster, name), explain("replica_divergence", name)[0]
        runs = {name: pool.submit(Operator(cluster).follow, screen) for name, (_, screen) in repairs.items()}
        pool.shutdown()
        assert not Path("pwned").exists()
    return {name: (repairs[name][0], runs[name]) for name in STREAMS}


@pytest.mark.parametrize("stream", STREAMS, ids=lambda name: "odd name" if name == ODD else name)
def test_a_rebuild_replaces_the_other_copies_and_changes_no_setting(cluster, rebuilt, stream):
    before, run = rebuilt[stream]
    run.result()
    assert_as_before(cluster, stream, before)
    assert old_copies(cluster, stream) == ["n1"]


@pytest.mark.parametrize(
    ("rule", "is_closed"),
    [("corrupt_record", True), ("content_divergence", True), ("impossible_state", False)],
)
def test_the_other_repairs_that_rebuild(cluster, rule, is_closed):
    stream = rule.upper()
    fill(cluster, stream, {"three": CONSUMERS["three"]})
    lead(cluster, stream, "n2")
    mark_copies(cluster, stream)
    before = settled(cluster, stream)
    screen, lake = explain(rule, stream)

    Operator(cluster, ACKLAKE_LAKE=lake).follow([line.replace(" SERVER", " n3") for line in screen])

    assert_as_before(cluster, stream, before)
    assert old_copies(cluster, stream) == ["n1" if rule == "corrupt_record" else "n3"]
    assert ("still open" not in run_command("explain", "0", "--lake", lake).out) == is_closed


@pytest.mark.parametrize("stream", ["GUARDED", "KV_GUARDED"])
def test_nothing_is_dropped_while_another_copy_leads_or_the_settings_are_not_saved(cluster, stream):
    fill(cluster, stream, {})
    steps = commands(explain("replica_divergence", stream)[0])
    (scale_down,) = (step for step in steps if "single.json" in step and ".leader" in step)
    operator = Operator(cluster)

    lead(cluster, stream, "n1")
    assert operator.attempt(scale_down)[0] != 0
    for step in steps[:3]:
        operator.run(step)
    lead(cluster, stream, "n2")
    assert operator.attempt(scale_down) == (1, "false\n")

    assert len(holders(cluster, stream)) == 3
    assert operator.attempt(steps[1])[0] != 0, "a second try must not overwrite the saved settings"


def test_on_servers_that_may_be_old_only_durable_consumers_are_scaled_up_again(cluster):
    fill(cluster, "OLD", {name: CONSUMERS[name] for name in ("three", "passing")})
    screen = explain("replica_divergence", "OLD", version=None)[0]
    Operator(cluster).follow(screen)
    consumers = settled(cluster, "OLD")["consumers"]
    assert {name: config["num_replicas"] for name, (config, *_) in consumers.items()} == {"three": 3, "passing": 1}
    assert any("not durable stays at one replica" in line for line in screen)


def test_the_repairs_of_a_consumer_keep_its_settings(cluster):
    fill(cluster, "READ", {"three": CONSUMERS["three"]})
    before, operator = set_up(cluster, "READ"), Operator(cluster)

    def leader():
        return cluster.api("CONSUMER.INFO.READ.three")["cluster"]["leader"]

    operator.follow(explain("consumer_ack_regression", "READ", consumer="three")[0])
    good = next(node for node in cluster.nodes if node != leader())
    for _ in ("while another leads", "and when it leads already"):
        operator.follow(explain("consumer_replica_drift", "READ", consumer="three", trusted=[good])[0])
        assert leader() == good
    operator.follow(explain("consumer_ahead_of_stream", "READ", consumer="three")[0])

    config, copies, floor = before["consumers"]["three"]
    assert floor == 1
    assert_as_before(cluster, "READ", before | {"consumers": {"three": (config, copies, 0)}})


def test_a_vanished_stream_is_restored_as_it_was(cluster):
    fill(cluster, "GONE", {"three": CONSUMERS["three"]}, no_ack=True)
    before = set_up(cluster, "GONE")
    Operator(cluster).run("nats backup stream GONE BACKUP_FOLDER && nats stream rm GONE --force")
    screen, lake = explain("stream_vanished", "GONE")
    Operator(cluster, ACKLAKE_LAKE=lake).follow(screen)
    assert_as_before(cluster, "GONE", before)


def test_the_repairs_that_only_look(cluster):
    fill(cluster, "SEEN", {"three": CONSUMERS["three"]})
    write(acks(1, 9, 0, stream="SEEN"), "LEDGER")  # a word in capitals is the reader's to choose
    loss = {"is_loss": True, "from_seq": 1, "to_seq": 5}
    for rule in ("acked_loss", "source_gap", "unexplained_removal", "expired_unread"):
        screen, lake = explain(rule, "SEEN", consumer="three", **(loss if rule == "acked_loss" else {}))
        Operator(cluster, ACKLAKE_LAKE=lake).follow(screen)
    Operator(cluster, SYS_LOGIN).follow(explain("no_leader", "SEEN")[0])


def test_a_server_that_is_gone_for_good_is_replaced(tmp_path):
    with NatsCluster(tmp_path / "nats", nodes=4) as cluster:
        fill(cluster, "STUCK", {"three": CONSUMERS["three"]})
        before = set_up(cluster, "STUCK")
        kept, gone = holders(cluster, "STUCK")[::2]
        lead(cluster, "STUCK", kept)
        cluster.stop(gone)
        cluster.wait_until_ready()

        for rule, operator in (("replica_stalled", Operator(cluster)), ("unobserved", Operator(cluster, SYS_LOGIN))):
            (command,) = commands(explain(rule, "STUCK", servers=[gone])[0])
            operator.run(command.replace("SERVER", gone) + " --force")  # in place of the answer to its question
            wait_for_copies(cluster, "STUCK", 3)

        assert_as_before(cluster, "STUCK", before)
        assert cluster.monitor(kept, "jsz")["meta_cluster"]["cluster_size"] == 3


@pytest.mark.parametrize(
    ("stream", "version", "retention"),
    [("RESET", "2.15.3", "limits"), ("REMADE", "2.12.1", "limits"), ("REMADE_QUEUE", "2.12.1", "workqueue")],
)
def test_a_consumer_is_moved_and_reads_the_range_again(cluster, stream, version, retention):
    fill(cluster, stream, {"three": CONSUMERS["three"]}, retention=retention)
    before = cluster.api(f"CONSUMER.INFO.{stream}.three")
    good = next(node for node in cluster.nodes if node != before["cluster"]["leader"])
    incident = {"rule": "consumer_skipped", "stream": stream, "consumer": "three", "trusted": [good], "from_seq": 1}
    replicas = [{"server": good, "leader": None, "retention": retention}]
    positions = [{"consumer": "three", "server": good, "deliver_policy": "all"}]
    advice = advise(incident_of(incident), replicas, [{"version": version}], positions)
    move, *rewind, _ = commands(advice.repair)

    Operator(cluster).run(move)
    wait_for(lambda: cluster.api(f"CONSUMER.INFO.{stream}.three")["cluster"]["leader"] == good, "the move", 30)
    for command in rewind:
        Operator(cluster).run(command)

    after, held = cluster.api(f"CONSUMER.INFO.{stream}.three"), cluster.api(f"STREAM.INFO.{stream}")["state"]
    assert after["num_pending"] == held["messages"]
    kept = before["config"].keys() - {"deliver_policy"}
    assert {name: after["config"][name] for name in kept} == {name: before["config"][name] for name in kept}


def test_a_protected_stream_gets_its_replicas_back(cluster):
    fill(cluster, "KEPT", {}, no_ack=True)
    before = set_up(cluster, "KEPT")
    scale(cluster, "KEPT", 1)
    Operator(cluster).follow([line.replace("COPIES", "3") for line in explain("protected_stream", "KEPT")[0]])
    assert_as_before(cluster, "KEPT", before)
