"""`acklake backfill` against a stand-in for Prometheus. What the rules make of it is in rules/test_metrics.py."""

import base64
import ssl
from dataclasses import replace
from pathlib import Path

import pytest
import trustme

from acklake.capture.prometheus import api
from acklake.capture.snapshot import snapshot_capture
from acklake.facts.backfill import is_backfill, track_of
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake import raw
from acklake.lake.expiry import Expiry, write_expiry
from acklake.lake.head import Checkpoint, Head
from acklake.lake.storage.base import FolderStorage
from acklake.model.snapshot import ServerRecord
from acklake.pipeline import backfill, run
from acklake.pipeline.judging.plan import plan_ingest
from acklake.pipeline.judging.replay import Horizon
from acklake.settings import Settings
from acklake.status.problems import read_problems
from acklake.status.verdict import Verdict
from tests.support.command import run_command, sql
from tests.support.judging import judge_landed
from tests.support.made_up import MadeUpLake
from tests.support.prometheus import (
    SERVERS,
    Copy,
    Reply,
    at,
    damaged,
    healthy,
    power_cut,
    scraped,
    serving,
    surveyor,
)


def landed(lake="lake"):
    """Each capture's records, by its cluster and second."""
    storage = FolderStorage(Path(lake))
    manifests = [raw.read_manifest(storage, each) for each in sorted(raw.all_captures(storage)) if is_backfill(each)]
    return {
        (each.cluster, (each.captured_at - at(0)).total_seconds()): raw.unpack_records(
            storage.read(each.key(SNAPSHOT_FILE))
        )
        for each in manifests
    }


def streams(records):
    return [
        each
        for record in records
        if record.jsz
        for account in record.jsz.account_details
        for each in account.stream_detail
    ]


def backfilled(*scrapes, flags=(), lake="lake", **options):
    with serving(*scrapes, **options) as prometheus:
        prometheus.backfill(*flags, lake=lake)
    return landed(lake)


def land_live(second, holes=0, group="S-R3F-first"):
    def record(server):
        lacks, last = holes * (server == "n3"), 1000 + 10 * second
        cluster = {"name": "east", "leader": "n1", "replicas": [{"name": each} for each in SERVERS if each != server]}
        stream = {"name": "ORDERS", "created": at(-9000), "cluster": cluster | {"raft_group": group}}
        stream["state"] = {"first_seq": 1, "last_seq": last, "messages": last - lacks, "num_deleted": lacks}
        stream["config"] = {"retention": "limits", "storage": "file", "num_replicas": 3, "deny_purge": True}
        jsz = {"server_id": server, "now": at(second), "meta_cluster": cluster}
        jsz["config"] = {"sync_always": True, "sync_interval": 5 * 10**9}
        jsz["account_details"] = [{"name": "APP", "id": "APP", "stream_detail": [stream]}]
        return ServerRecord(server=server, jsz=jsz)

    capture = snapshot_capture(map(record, SERVERS), source="http", live=True)
    return raw.land(FolderStorage(Path("lake")), capture)[0]


class TestWhatLands:
    def test_a_quiet_history_gives_its_ends_and_one_capture_in_five_minutes(self):
        captures = backfilled(scraped(healthy))
        assert [second for _, second in captures] == [11, 300, 600, 900, 1200, 1500, 1796, 1800]
        seen = [(each.jsz.now, streams([each])[0].state.last_seq) for each in captures["east", 300]]
        assert seen == [(at(286), 3860), (at(291), 3910), (at(296), 3960)]

    def test_a_cut_gives_the_last_samples_before_it_and_none_while_it_lasts(self):
        captures = backfilled(scraped(lambda server, second: power_cut(server, second, down_for=250)))
        assert [each.state.last_seq for each in streams(captures["east", 696])] == [7910, 7960, 7860]
        assert [second for _, second in captures if 600 < second < 1200] == [696, 961, 976, 991]

    def test_series_that_a_change_of_leader_splits_are_one(self):
        def falls_with_the_leader(server, second):
            return Reply({"ORDERS": Copy(9000) if second < 700 else Copy(8000, leader="n2")})

        captures = backfilled(scraped(falls_with_the_leader))
        assert [[each.state.last_seq for each in streams(captures["east", second])] for second in (696, 711)] == [
            [9000] * 3,
            [8000] * 3,
        ]

    @pytest.mark.parametrize(
        "options", [{"prefix": "nats"}, {"added": {"cluster": "kubernetes", "namespace": "prod"}}], ids=str
    )
    def test_the_prefix_and_the_scrapers_labels_make_no_difference(self, options):
        assert backfilled(scraped(power_cut, **options), lake="other") == backfilled(scraped(power_cut))

    @pytest.mark.parametrize(
        "options", [{"added": {"job": "other"}}, {"flavour": surveyor}], ids=["exporter", "surveyor"]
    )
    def test_a_second_scraper_that_reads_late_adds_nothing(self, options):
        late = scraped(lambda server, second: healthy(server, second + 3), shift=-1, **options)
        both, one = backfilled(scraped(healthy), late, lake="both"), backfilled(scraped(healthy))
        assert {key: both[key] for key in both if key[1] < 1790} == {key: one[key] for key in one if key[1] < 1790}

    def test_a_second_scraper_fills_the_gap_of_the_first(self):
        first = scraped(lambda server, second: None if 400 < second < 1000 else power_cut(server, second))
        backfilled(first, scraped(power_cut, shift=2, added={"job": "other"}))
        assert [row["severity"] for row in judge_landed("lake")["east"].of("sequence_regression")][:1] == ["critical"]


class TestWhatWasNotSeen:
    def test_each_long_stretch_without_samples_is_told(self):
        def story(server, second):
            return (1200 < second < 2000 or 2400 < second < 2600 or second > 4000) and healthy(server, second)

        with serving(scraped(story, 4500)) as prometheus:
            done = prometheus.backfill("--format", "json", until=7200)
        assert done.json[0]["unseen"] == [
            ["2026-03-02T00:00:00Z", "2026-03-02T00:20:11Z"],
            ["2026-03-02T00:43:16Z", "2026-03-02T01:06:51Z"],
            ["2026-03-02T01:15:00Z", "2026-03-02T02:00:00Z"],
        ]
        assert "nothing of east from 2026-03-02 01:15:00 UTC to 2026-03-02 02:00:00 UTC (nor in 2 shorter" in done.err

    def test_the_time_of_live_captures_and_of_an_earlier_backfill_is_not(self):
        land_live(1700)
        with serving(scraped(healthy)) as prometheus:
            assert prometheus.backfill("--format", "json", since=1200).json[0]["unseen"] == []
            assert prometheus.backfill("--format", "json").json[0]["unseen"] == []

    def test_a_longer_reach_that_finds_nothing_says_so(self):
        with serving(scraped(healthy)) as prometheus:
            prometheus.backfill()
            said = prometheus.backfill(since=-86400).err
        assert "from 2026-03-01 00:00:00 UTC to 2026-03-02 00:00:00 UTC" in said


class TestClusters:
    def test_each_keeps_its_name_unless_one_is_chosen(self):
        both = scraped(healthy), scraped(damaged, cluster="west", added={"namespace": "west"})
        assert {name for name, _ in backfilled(*both)} == {"east", "west"}
        assert {name for name, _ in backfilled(*both, flags=["--cluster", "west"], lake="a")} == {"west"}
        chosen = backfilled(*both, flags=["--cluster", "prod", "--selector", "{cluster=west}"], lake="b")
        assert chosen["prod", 900][2].started_at == at(720)
        with serving(*both) as prometheus:
            assert "several clusters (east, west)" in prometheus.backfill("--cluster", "prod", lake="c", code=3).err

    def test_two_with_the_same_names_are_not_taken_for_two_scrapers(self):
        staging = scraped(lambda *_: Reply({"ORDERS": Copy(5)}, -500), added={"namespace": "staging"})
        with serving(scraped(healthy, added={"namespace": "prod"}), staging) as prometheus:
            error = prometheus.backfill(code=3).err
            assert '{namespace="prod"}' in error
            assert '{namespace="staging"}' in error
            assert landed() == {}
            prometheus.backfill("--selector", 'namespace="staging"', "--cluster", "staging")
        assert {each.state.last_seq for records in landed().values() for each in streams(records)} == {5}

    @pytest.mark.parametrize("flavour", [None, surveyor], ids=["exporter", "surveyor"])
    def test_the_scrapers_own_cluster_label_tells_them_apart_too(self, flavour):
        staging = scraped(lambda *_: Reply({"ORDERS": Copy(5)}, -500), flavour=flavour, added={"cluster": "staging"})
        with serving(scraped(healthy, flavour=flavour, added={"cluster": "prod"}), staging) as prometheus:
            assert '{cluster="staging"}' in prometheus.backfill(code=3).err
            prometheus.backfill("--selector", "cluster=staging")
        assert {each.state.last_seq for records in landed().values() for each in streams(records)} == {5}
        assert {each.started_at for records in landed().values() for each in records} == {at(-500)}

    def test_the_chosen_name_does_not_go_to_an_older_cluster(self):
        west = {"cluster": "west", "added": {"namespace": "west"}}
        young = scraped(lambda _, second: second > 1000 and Reply({"NEW": Copy(5)}), 3600, **west)
        captures = backfilled(scraped(healthy), young, flags=["--cluster", "west"])
        assert {each.name for records in captures.values() for each in streams(records)} == {"NEW"}

    def test_standalone_servers_are_not_replicas_of_each_other(self):
        alone = scraped(healthy, cluster="", groups=False, added={"cluster": "kubernetes"})
        assert {name for name, _ in backfilled(alone)} == set(SERVERS)

    def test_a_supercluster_is_one(self):
        west = scraped(lambda *_: Reply({}), servers=["w1"], cluster="west")
        assert [each.server for each in backfilled(scraped(healthy), west)["east", 300]] == [*SERVERS, "w1"]


class TestPaging:
    def test_any_limit_and_any_page_give_the_same_captures(self, monkeypatch):
        whole = backfilled(scraped(power_cut))
        assert backfilled(scraped(power_cut), most_samples=25, lake="limited") == whole
        monkeypatch.setattr(backfill, "PAGE_SAMPLES", 1)
        assert backfilled(scraped(power_cut), lake="paged") == whole

    def test_a_limit_that_no_query_meets_is_quoted(self):
        with serving(scraped(healthy), most_samples=0) as prometheus:
            assert "too many samples" in prometheus.backfill(code=3).err

    def test_it_resumes_where_it_broke_off(self, monkeypatch):
        monkeypatch.setattr(api, "PAUSES_S", (0,))
        with serving(scraped(power_cut), instead=lambda number: number > 12 and (502, b"")) as prometheus:
            broken = prometheus.backfill(code=3)
            assert "HTTP 502" in broken.err
            assert "Read up to 2026-03-02 00:05:00 UTC (8%), and added 2 captures" in broken.err
            prometheus.instead = None
            (resumed,) = prometheus.backfill("--format", "json").json
        assert (resumed["added"], resumed["already_there"]) == (len(landed()) - 2, 0)
        assert landed() == backfilled(scraped(power_cut), lake="whole")

    def test_a_busy_server_is_asked_again(self, monkeypatch):
        monkeypatch.setattr(api, "PAUSES_S", (0,))
        assert backfilled(scraped(healthy), instead=lambda number: number % 2 and (429, b""))

    def test_repeating_it_reads_and_adds_nothing(self):
        with serving(scraped(power_cut)) as prometheus:
            prometheus.backfill()
            first, asked = landed(), len(prometheus.requests)
            assert prometheus.backfill().out == "Nothing is new.\n"
            assert len(prometheus.requests) == asked + 1
            assert "added 0 captures" in prometheus.backfill("--selector", "job=nats").out
        assert landed() == first

    def test_a_wider_range_adds_only_the_rest(self):
        with serving(scraped(power_cut)) as prometheus:
            prometheus.backfill(since=650, until=730)
            prometheus.backfill()
        assert [row["rule"] for row in judge_landed("lake")["east"].incidents].count("sequence_regression") == 1
        assert landed().keys() >= backfilled(scraped(power_cut), lake="whole").keys()


class TestBeforeLiveHistory:
    def test_it_ends_where_that_begins_and_takes_its_configuration(self):
        land_live(1300)
        with serving(scraped(damaged, varz=False)) as prometheus:
            assert "begin at 2026-03-02 00:21:40 UTC, so the backfill ends there" in prometheus.backfill().out
        assert max(landed())[1] == 1296
        assert landed()["east", 900][0].jsz.config.sync_interval == 5e9
        config = streams(landed()["east", 900])[0].config
        assert (config.retention, config.deny_purge) == ("limits", None)
        found = [row for row in judge_landed("lake")["east"].incidents if row["rule"] == "replica_divergence"]
        assert [(row["severity"], row["servers"]) for row in found] == [("critical", ["n3"])]

    def test_a_stream_in_another_raft_group_lends_no_configuration(self):
        land_live(1300, group="S-R3F-later")
        assert streams(backfilled(scraped(healthy))["east", 900])[0].config.retention is None

    @pytest.mark.parametrize("expired", [{}, {"east": at(2100)}])
    def test_no_live_capture_is_judged_again_and_none_of_its_own_is_too_late(self, expired):
        live, lake = [land_live(second) for second in (2100, 2400, 2700)], MadeUpLake()
        lake.rows["captures"] = [each.model_dump() for each in live]
        backfilled(scraped(healthy))
        storage = FolderStorage(Path("lake"))
        new = [raw.read_manifest(storage, each) for each in raw.inbox(storage) if is_backfill(each)]
        point = Checkpoint(round=3, folder="f", memory_format=2, **live[-1].model_dump())
        plan = plan_ingest(lake.reader(), Horizon({"east": [point]}, expired), Head(), new)
        assert {row["capture_id"] for row in plan.batch.rounds} == {each.capture_id for each in new}
        assert list(plan.batch.checkpoints("g", 2)) == [track_of("east", new[0].capture_id)]
        assert (plan.newest, plan.cold) == ([live[-1].capture_id], set())

    def test_what_it_finds_is_no_news_however_fresh(self):
        lake = MadeUpLake()
        lake.capture(live=False)
        lake.incident(incident_id="imported", opened_by="file")
        lake.incident(incident_id="backfilled", opened_by="backfill-1")
        problems = read_problems(lake.reader(), Settings(stale_after_s=10**9), Verdict((), None, (), ()))
        assert {name: each.is_news for name, each in problems.items()} == {"imported": True, "backfilled": False}

    def test_a_run_takes_it_in_parts_unless_each_would_replay_an_earlier_one(self, monkeypatch):
        monkeypatch.setattr(run, "BACKFILL_AT_ONCE", 2)
        ids, lake = [f"backfill-{number}-east" for number in range(5)], MadeUpLake()
        assert run.portions(lake.reader(), ["2026-live", *ids]) == [["2026-live", *ids[:2]], ids[2:4], ids[4:]]
        lake.rows["captures"] = [{"capture_id": "backfill-9-east", "cluster": "east", "kind": "snapshot"}]
        assert run.portions(lake.reader(), ids) == [ids]

    def test_a_run_leaves_the_live_incidents_alone_and_ends_what_they_take_over(self, acklake, monkeypatch):
        def both(server, second):
            cut = power_cut(server, second)
            return cut and replace(
                cut, streams={"CUT": cut.streams["ORDERS"], "ORDERS": Copy(9000, holes=40 * (server == "n3"))}
            )

        first, *_ = [land_live(second, holes=40) for second in (2100, 2400)]
        acklake("run", "--lake", "lake")
        write_expiry(FolderStorage(Path("lake")), Expiry(facts_until={"east": at(2100)}))
        before = sql("lake", "FROM incidents ORDER BY incident_id")
        assert "replica_divergence" in [row["rule"] for row in before]
        monkeypatch.setattr(run, "BACKFILL_AT_ONCE", len(backfilled(scraped(both))) - 2)
        acklake("run", "--lake", "lake")
        assert sql("lake", "FROM incidents WHERE opened_by NOT LIKE 'backfill-%' ORDER BY incident_id") == before
        found = sql(
            "lake", "FROM incidents WHERE opened_by LIKE 'backfill-%' AND severity = 'critical' ORDER BY stream"
        )
        assert [(row["stream"], row["ended_by"] == first.capture_id, bool(row["resolved_at"])) for row in found] == [
            ("CUT", False, False),
            ("ORDERS", True, True),
        ]


class TestAccess:
    @pytest.mark.parametrize(
        ("login", "flags", "header"),
        [
            ("", ["--token", "env://TOKEN"], "Bearer s3cret"),
            ("", ["--user", "me", "--password", "s3cret"], "Basic " + base64.b64encode(b"me:s3cret").decode()),
            ("me:s3cret@", [], "Basic " + base64.b64encode(b"me:s3cret").decode()),
        ],
    )
    def test_the_login_is_sent_and_is_neither_stored_nor_shown(self, monkeypatch, login, flags, header):
        monkeypatch.setenv("TOKEN", "s3cret")
        with serving(scraped(healthy)) as prometheus:
            prometheus.url = prometheus.url.replace("//", f"//{login}") + "/graph"
            done = prometheus.backfill(*flags, "--tenant", "team")
            prometheus.instead = lambda _: (400, {"error": f"s3cret in {header} is not known"})
            refused = prometheus.backfill(*flags, code=3)
        assert {(sent["Authorization"], sent["X-Scope-OrgID"]) for sent, _ in prometheus.requests[:5]} == {
            (header, "team")
        }
        stored = "".join(file.read_text("latin-1") for file in Path("lake").rglob("*") if file.is_file())
        assert "is not known" in refused.err
        for text in (stored, repr(landed()), done.out, done.err, refused.err):
            assert "s3cret" not in text
            assert header.split()[1] not in text

    def test_a_private_authority_is_trusted_only_when_it_is_given(self):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path("ca.pem")
        with serving(scraped(healthy), tls=tls) as prometheus:
            assert "is not trusted" in prometheus.backfill(code=3).err
            assert "east: added 8 captures" in prometheus.backfill("--tlsca", "ca.pem").out

    def test_a_redirect_is_not_followed(self):
        with serving() as elsewhere, serving(instead=lambda _: (307, b"", ("Location", elsewhere.url))) as prometheus:
            assert "redirects" in prometheus.backfill("--token", "s3cret", code=3).err
        assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((401, b"no"), "refused the login"),
        ((404, b"404 page not found"), "serves /api/v1/query"),
        ((200, b"<html>Sign in</html>"), "not that of Prometheus' HTTP API"),
        ((200, [1]), "not that of Prometheus' HTTP API"),
        ((200, {"status": "success", "data": {"result": [{"metric": {}, "values": [[1, "x"]]}]}}), "not that of"),
        ((200, b'{"status":"success","data":{"result":[{"metric":{},"values":[[1,"2"],'), "not that of"),
        ((200, {"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}), "a store is down"),
    ],
)
def test_a_bad_reply_is_named_and_lands_nothing(reply, said):
    with serving(scraped(healthy), instead=lambda number: number > 3 and reply) as prometheus:
        assert said in prometheus.backfill(code=3).err
    assert landed() == {}


def test_missing_series_are_answered_with_the_flag_that_gives_them():
    with serving(scraped(lambda *_: Reply({}))) as prometheus:
        assert (
            "none of single streams. To get them, start prometheus-nats-exporter with -jsz=all"
            in prometheus.backfill(code=3).err
        )
    assert not Path("lake").exists()
    with serving(scraped(healthy, varz=False, groups=False)) as prometheus:
        assert "that --selector matches" in prometheus.backfill("--selector", "job=typo", code=3).err
        warnings = prometheus.backfill().err
    assert "-varz" in warnings
    assert "-jsz=all" in warnings


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--since", "yesterday"], "is no time"),
        (["--since", "99999d"], "more than ten years"),
        (["--since", "1d", "--until", "2d"], "must be before --until"),
        (["--since", "1d", "--selector", 'a="b"} or up{'], "no list of labels"),
        (["--since", "1d", "--token", "a\nb"], "line break"),
        (["--since", "1d", "--token", "a", "--user", "b"], "either a token or a user"),
        (["--since", "1d", "--cluster", "drill:x"], "for drills"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_asked(flags, said):
    with serving() as prometheus:
        assert said in run_command("backfill", prometheus.url, *flags, code=3).err
    assert prometheus.requests == []


def test_a_url_that_is_no_servers_is_named():
    with serving() as prometheus:
        assert (
            "is not the URL"
            in run_command("backfill", prometheus.url.replace("http", "nats"), "--since", "1d", code=3).err
        )
    assert "connection refused" in run_command("backfill", prometheus.url, "--since", "1d", code=3).err
