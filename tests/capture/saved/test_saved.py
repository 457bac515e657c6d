"""Saved /jsz and /varz replies: the recordings of real servers, saved again as people do."""

import gzip
import json
import re
import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from acklake.capture.saved import saved_file
from acklake.capture.snapshot import UNKNOWN_PEER, peer_id
from tests.capture.evidence import everything_stored, read, records_of, streams_of

SERVERS = ["n1", "n2", "n3"]


@pytest.fixture
def case(corpus):
    return corpus / "healthy-kv-2.15.1"


@pytest.fixture
def round_(case):
    return Path(shutil.copytree(case / "02", "round"))


def evidence(captures):
    """What decides the captures' ids, in the order of their times."""
    return sorted((found.captured_at, found.cluster, found.files, found.rejects) for found in captures)


def edit(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document, indent=2))


def lay_out(case, layout):
    """Copy a case's replies to where `layout` says, with {round}, {server}, {kind} and a running {number}."""
    for number, file in enumerate(sorted(case.glob("*/*.[jv]*z.json"), reverse=True)):
        server, kind, _ = file.name.split(".")
        target = Path("copy", layout.format(round=file.parent.name, server=server, kind=kind, number=number))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    return Path("copy")


def test_each_recorded_round_is_a_capture_of_the_servers_in_it(corpus):
    captures = read(corpus)
    rounds = [sorted(file.name.split(".")[0] for file in folder.glob("*.jsz.json")) for folder in corpus.glob("*/*/")]
    assert sorted(list(records_of(found)) for found in captures) == sorted(rounds)
    assert {(found.cluster, found.rejects, found.live) for found in captures} == {("lab", (), False)}
    assert all(record.version and not record.partial for found in captures for record in records_of(found).values())


def test_a_round_is_dated_by_the_median_clock_and_holds_only_listed_fields(round_):
    edit(round_ / "n1.jsz.json", lambda jsz: jsz.update(now="2099-01-01T00:00:00Z", from_the_future="hunter2"))
    times = [datetime.fromisoformat(json.loads(file.read_text())["now"]) for file in round_.glob("*.jsz.json")]
    (found,) = read(round_, cluster="prod")
    assert (found.cluster, found.captured_at) == ("prod", sorted(times)[1])
    assert not re.search("hunter2|store_dir", everything_stored(found))


@pytest.mark.parametrize(
    "layout",
    [
        "{kind}_{server}_{round}.json",
        "{server}/{round}-{kind}.json",
        "{round}/{server}/{kind}",
        "{server}/{round}/{kind}.json",
        "{kind}/{round}/{number}.json",
    ],
)
@pytest.mark.parametrize("name", ["healthy-kv-2.15.1", "healthy-rolling-restart-2.12.1"])
def test_rounds_are_found_in_any_layout(corpus, name, layout):
    assert evidence(read(lay_out(corpus / name, layout))) == evidence(read(corpus / name))


def test_rounds_are_found_by_time_where_names_tell_nothing(case):
    assert evidence(read(lay_out(case, "{number}.txt"))) == evidence(read(case))


def test_files_given_one_by_one_with_their_companions(case):
    assert evidence(read(*sorted(case.rglob("*.json"), reverse=True))) == evidence(read(case))


def test_all_rounds_appended_to_one_file(case):
    Path("all.log").write_text("".join(file.read_text() for file in sorted(case.glob("*/*.json"))))
    assert evidence(read("all.log")) == evidence(read(case))


def test_a_server_missing_from_the_first_of_several_rounds_in_one_folder(case):
    folder = lay_out(case, "{number}.{server}{round}")
    for file in folder.glob("*.n101"):
        file.unlink()
    assert [list(records_of(found)) for found in read(folder)][:2] == [["n2", "n3"], SERVERS]


def test_file_names_group_the_rounds_when_a_clock_is_wrong(case):
    folder = lay_out(case, "{server}-{round}.{kind}")
    for file in folder.glob("n3-*.jsz"):
        edit(file, lambda jsz: jsz.update(now="2030" + jsz["now"][4:]))
    assert [list(records_of(found)) for found in read(folder)] == [SERVERS] * len(read(case))


def test_two_clusters_in_one_folder_stay_apart(round_):
    for file in list(round_.iterdir()):
        renamed = file.read_text().replace('"lab"', '"edge"').replace('"server_id": "N', '"server_id": "M')
        (round_ / f"edge-{file.name}").write_text(renamed)
    assert sorted((found.cluster, list(records_of(found))) for found in read(round_)) == [
        ("edge", SERVERS),
        ("lab", SERVERS),
    ]


def test_a_supercluster_is_one_capture(round_):
    (round_ / "n3.jsz.json").write_text((round_ / "n3.jsz.json").read_text().replace('"lab"', '"west"'))
    assert [(found.cluster, list(records_of(found))) for found in read(round_)] == [("lab", SERVERS)]


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode("utf-8-sig"), id="BOM"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(lambda text: gzip.compress(text.encode("utf-16-be")), id="gzip"),
        pytest.param(lambda text: json.dumps(json.loads(text), sort_keys=True).encode(), id="one line"),
        pytest.param(lambda text: f"$ curl -i n1\nHTTP/1.1 200 OK\r\n\r\n{text}me@host:~$ ".encode(), id="terminal"),
    ],
)
def test_the_same_evidence_however_it_was_saved(round_, save):
    expected = evidence(read(round_))
    for file in round_.iterdir():
        file.write_bytes(save(file.read_text()))
    assert evidence(read(round_)) == expected


def test_times_in_another_zone_are_the_same_times(round_):
    def in_delhi(match):
        return datetime.fromisoformat(match[0]).astimezone(timezone(timedelta(hours=5.5))).isoformat()

    expected = evidence(read(round_))
    for file in round_.iterdir():
        file.write_text(re.sub(r"20\d\d-[\d-]+T[\d:.]+Z", in_delhi, file.read_text()))
    assert evidence(read(round_)) == expected


def test_in_a_broadcast_only_a_peer_is_expected_to_run_jetstream(round_):
    def reply(name, jsz):
        return json.dumps({"server": {"name": name, "id": jsz["server_id"]}, "data": jsz}) + "\n"

    replies = [reply(name, json.loads((round_ / f"{name}.jsz.json").read_text())) for name in ("n1", "n2")]
    replies += [reply(name, {"server_id": name, "disabled": True}) for name in ("n3", "edge")]
    Path("all.json").write_text("".join(replies))
    records = records_of(read("all.json")[0])
    assert list(records) == SERVERS
    assert "JetStream is disabled" in records["n3"].error


def test_the_order_of_streams_and_a_second_copy_change_nothing(corpus):
    folder = Path(shutil.copytree(corpus / "healthy-mirror-source-2.15.1" / "02", "round"))
    expected = evidence(read(folder))
    shutil.copy(folder / "n2.jsz.json", folder / "n2.jsz (1).json")
    edit(folder / "n1.jsz.json", lambda jsz: jsz["account_details"][0]["stream_detail"].reverse())
    assert evidence(read(folder)) == expected


def test_without_varz_or_telling_file_names_no_server_gets_a_wrong_name(corpus):
    names, right, in_all = {}, 0, 0
    for number, file in enumerate(corpus.glob("*/*/*.jsz.json")):
        names[json.loads(file.read_text())["server_id"]] = file.name.split(".")[0]
        target = Path("copy", file.parent.relative_to(corpus), str(number))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    for found in (found for case in Path("copy").iterdir() for found in read(case)):
        for record in records_of(found).values():
            assert record.server in (names[record.jsz.server_id], record.jsz.server_id)
            right, in_all = right + (record.server != record.jsz.server_id), in_all + 1
    assert right > 0.95 * in_all


def test_a_lone_follower_is_named_by_its_file(round_):
    leader = json.loads((round_ / "n1.jsz.json").read_text())["meta_cluster"]["leader"]
    follower = next(server for server in SERVERS if server != leader)
    edit(round_ / f"{follower}.jsz.json", lambda jsz: jsz.update(account_details=[], streams=0))
    assert list(records_of(read(round_ / f"{follower}.jsz.json")[0])) == [follower]


def test_a_varz_from_before_a_restart_is_not_joined(round_):
    edit(round_ / "n2.varz.json", lambda varz: varz.update(server_id="NEARLIER"))
    n2 = records_of(read(round_)[0])["n2"]
    assert (n2.version, n2.started_at, bool(n2.jsz)) == (None, None, True)


def test_a_peer_known_only_by_its_id_gets_its_name(round_):
    expected = evidence(read(round_))
    file = round_ / "n1.jsz.json"
    file.write_text(file.read_text().replace('"name": "n3"', f'"name": "{UNKNOWN_PEER} (peerID: {peer_id("n3")})"'))
    assert UNKNOWN_PEER in file.read_text()
    assert evidence(read(round_)) == expected


def test_pages_of_accounts_are_joined_and_one_alone_is_partial(corpus):
    whole = corpus / "fault-a-empty-replica-2.9.10" / "01" / "n1.jsz.json"
    jsz = json.loads(whole.read_text())
    for page, account in enumerate(jsz["account_details"]):
        Path(f"n1.jsz.{page}").write_text(json.dumps(jsz | {"account_details": [account]}))
    assert records_of(read("n1.jsz.0")[0])["n1"].partial
    assert evidence(read("n1.jsz.0", "n1.jsz.1")) == evidence(read(whole))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:20], "cut off"),
        (lambda data: gzip.compress(data)[:-300], "gzip data is cut off"),
        (lambda data: b"", "empty"),
        (lambda data: b"<html>502 Bad Gateway</html>", "not the reply of a NATS server"),
        (lambda data: b"\x89PNG\0\xff\xff\xff", "not text"),
        (lambda data: re.sub(rb'"last_seq": \d+', b'"last_seq": -1', data), "state.last_seq has a value"),
        (lambda data: data.replace(b'"state": {', b'"state": ' + b"[" * 10**5), "nested too deeply"),
        (lambda data: gzip.compress(data + b" " * 2**21), "larger than the limit"),
        (lambda data: data.replace(b"account_details", b"other"), "/jsz?accounts=true&streams=true&consumers=true"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_silences_its_server_and_the_rest_lands(round_, damage, cause, monkeypatch):
    monkeypatch.setattr(saved_file, "MAX_DOCUMENT_BYTES", 2**20)
    file = round_ / "n2.jsz.json"
    file.write_bytes(damage(file.read_bytes()))
    (found,) = read(round_)
    assert {name: bool(record.jsz) for name, record in records_of(found).items()} == {"n1": 1, "n2": 0, "n3": 1}
    (reject,) = found.rejects
    assert (reject.source, reject.reason) == ("n2.jsz.json", records_of(found)["n2"].error)
    assert cause in reject.reason
    assert [alone.kind for alone in read(file)] == ["unreadable"]


def test_a_cut_off_varz_costs_only_the_version(round_):
    (round_ / "n2.varz.json").write_bytes((round_ / "n2.varz.json").read_bytes()[:2000])
    found, unreadable = read(round_)
    assert (records_of(found)["n2"].version, bool(streams_of(records_of(found)["n2"]))) == (None, True)
    assert unreadable.rejects[0].source == "n2.varz.json"


def test_other_files_are_passed_over_unless_the_user_named_them(round_):
    expected = evidence(read(round_))
    others = {
        "README.md": b"# Notes {",
        "photo.png": b"\x89PNG\0\0\xff",
        "app.json": b'{"a": 1}',
        "get-jsz.sh": b"curl",
    }
    for name, content in others.items():
        (round_ / name).write_bytes(content)
    assert evidence(read(round_)) == expected
    for name in ("photo.png", "app.json", "n1.healthz.json"):
        assert "no evidence" in read(round_ / name)[0].rejects[0].reason
    Path("out.json").touch()
    assert "it is empty" in read("out.json")[0].rejects[0].reason
    assert "/jsz?" in read(round_ / "n1.varz.json")[0].rejects[0].reason
    assert [found.kind for found in read(round_ / "n1.jsz.json", round_ / "app.json")] == ["snapshot", "unreadable"]
