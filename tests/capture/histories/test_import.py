"""From what people have on disk to captures. No Spark."""

import gzip
import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acklake.capture.histories import jepsen, jepsen_ops
from acklake.capture.histories.jepsen import RunOptions
from acklake.errors import AcklakeError, FormatError
from acklake.model.fault_run import RunDetails
from acklake.text import archives
from tests.support.histories import STAMP, Script, land_all

NAME = "2.12.1 queue lazyfs s=10s kill,pause"
LOG = """2025-11-19 15:56:54,398{GMT}\tINFO\t[jepsen test runner] jepsen.core: Command line:
lein run test --password hunter2 --nodes c,a,b --concurrency 2n --version 2.11.0 --sync-interval 1m30s
2025-11-19 15:56:54,399{GMT}\tINFO\t[jepsen test runner] jepsen.core: Running test:
"""
TEST_MAP = """{:ssh
 {:password "hunter2", :nodes ["decoy"]}
 :db #object[jepsen.nats.db.DB "0x1" "DB@1"]
 :concurrency 7
 :nodes
 ["z" "y" "x"]
 :lazyfs true
 :sync-interval "always"
 :version "2.10.20"}
"""


@pytest.fixture
def script():
    script = Script()
    return script.drain(script.publish(3))


@pytest.fixture
def workdir(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def read(workdir):
    return lambda path, **options: list(jepsen.read_run(Path(path), RunOptions(**options), workdir))


def settings_of(capture):
    run = RunDetails.model_validate(capture.details)
    return run.nodes, run.concurrency, run.nats_version, run.sync_interval_s, run.lazyfs


@pytest.mark.parametrize("has_log", [True, False])
def test_copies_of_a_run_are_one_capture_under_its_true_name(script, workdir, has_log):
    run = script.save(Path("store"), NAME)
    if not has_log:
        (run / "jepsen.log").unlink()
    (run / "independent/1").mkdir(parents=True)
    (run / "independent/1/history.edn").write_text(script.text().split("\n")[0])
    shutil.copytree(run, "store/current")
    shutil.copytree(run, run.parent / "latest")
    Path("store/latest").symlink_to(run.resolve())
    paths = ["store", "store/current", "store/latest", run / "history.edn"]
    paths += [shutil.make_archive("packed", kind, "store") for kind in ("zip", "gztar")]
    found = {
        (manifest.capture_id, manifest.details["test_name"], manifest.captured_at)
        for path in paths
        for manifest in land_all(Path(path), workdir)[1]
    }
    assert [run[1:] for run in found] == [(NAME, datetime(2025, 11, 19, 21, 56, 54, 398000, UTC))]


def test_a_run_packed_alone_is_named_by_its_log(script, workdir):
    packed = shutil.make_archive("20251119-bitflip", "zip", script.save(Path("store"), NAME).parent)
    assert [manifest.details["test_name"] for manifest in land_all(Path(packed), workdir)[1]] == [NAME]


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: gzip.compress(text.encode()), id="gzip"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(lambda text: f"; note\n{text}".replace("\n", "\r").encode(), id="a comment and CR"),
        pytest.param(lambda text: text.encode("utf-16"), id="UTF-16"),
    ],
)
def test_a_lone_file_is_known_by_its_content(script, read, saved):
    Path("plain").write_text(script.text())
    Path("notes.bin").write_bytes(saved(script.text()))
    assert jepsen.is_run(Path("notes.bin"))
    (expected,), (capture,) = read("plain"), read("notes.bin")
    assert capture.details == expected.details | {"test_name": "notes.bin"}
    assert [file.read_bytes() for file in capture.files.values()] == [f.read_bytes() for f in expected.files.values()]


@pytest.mark.parametrize("text", ["", "# Notes", '{"server_id": "A", "type": "info"}', "[{}]", "{:valid? true}"])
def test_other_files_are_no_runs(text):
    Path("file").write_text(text)
    assert not jepsen.is_run(Path("file"))


def test_json_from_other_converters(read):
    Path("ops").write_text('[{":type": ":ok", ":f": ":publish", ":value": 7.0, ":process": 1.0, ":time": "12"}]')
    assert jepsen.is_run(Path("ops"))
    (file,) = read("ops")[0].files.values()
    expected = {"type": "ok", "f": "publish", "messages": ["7"], "process": "1", "time_ns": 12, "index": 0}
    assert json.loads(file.read_text()).items() >= expected.items()


def test_a_loose_history_does_not_hide_its_neighbours(script, workdir):
    script.save(Path("downloads"), NAME)
    Path("downloads/history.edn").write_text(script.text("reversed"))
    assert {run.details["test_name"] for run in land_all(Path("downloads"), workdir)[1]} == {NAME, "history.edn"}


def test_a_run_is_left_for_later_until_it_has_results_or_falls_quiet(script, read, caplog):
    run = script.save(Path("store"), NAME)
    history, log = run / "history.edn", run / "jepsen.log"
    history.unlink()
    assert jepsen.is_run(run)
    assert read(run) == []
    assert "left for later" in caplog.text
    history.write_text(script.text()[:-9])
    assert read(run) == []
    history.write_text(script.text())
    log.write_text("INFO jepsen.core: Analyzing...\n")
    assert read(run) == []
    for file in (history, log):
        os.utime(file, (0, 0))
    assert len(read(run)) == 1


def as_json_log(text):
    return "".join(json.dumps({"message": message}) + "\n" for message in text.split("2025-11-19"))


@pytest.mark.parametrize(
    ("name", "log", "settings"),
    [
        pytest.param(NAME, LOG + TEST_MAP, (["z", "y", "x"], 7, "2.10.20", 0, True), id="the test map wins"),
        pytest.param(NAME, as_json_log(LOG + TEST_MAP), (["z", "y", "x"], 7, "2.10.20", 0, True), id="a JSON log"),
        pytest.param(
            NAME,
            LOG + TEST_MAP.replace('"DB@1"]', "})"),
            (["z", "y", "x"], 7, "2.10.20", 0, True),
            id="a test map that is no EDN",
        ),
        pytest.param(NAME, LOG, (["c", "a", "b"], 6, "2.12.1", 10, True), id="then the name"),
        pytest.param("renamed", LOG, (["c", "a", "b"], 6, "2.11.0", 90, False), id="then the command line"),
        pytest.param("2.12.1 queue", "", (["n1", "n2", "n3", "n4", "n5"], 15, "2.12.1", 120, False), id="defaults"),
        pytest.param("renamed", "", (["n1", "n2", "n3", "n4", "n5"], 15, None, None, None), id="nothing is known"),
    ],
)
def test_settings(script, read, name, log, settings):
    run = script.save(Path("store"), name)
    (run / "jepsen.log").write_text(log)
    assert settings_of(*read(run)) == settings


def test_flags_win(script, read):
    flags = {"nodes": ("b", "a"), "concurrency": 5, "nats_version": "9", "sync_interval": "500ms", "lazyfs": False}
    assert settings_of(*read(script.save(Path("store"), NAME), **flags)) == (["b", "a"], 5, "9", 0.5, False)


@pytest.mark.parametrize("flag", [{"sync_interval": "soon"}, {"concurrency": 0}, {"nodes": ("a", "a")}])
def test_a_wrong_flag_is_named(script, read, flag):
    with pytest.raises(AcklakeError, match=f"^--{next(iter(flag)).replace('_', '-')}"):
        read(script.save(Path("store"), NAME), **flag)


def test_a_lone_history_takes_its_nodes_from_the_nemesis_or_warns(script, read, caplog):
    Path("quiet.edn").write_text(script.text())
    Path("killed.edn").write_text(Script(("n10", "n9", "n8")).send(1).kill("n9").text())
    assert settings_of(*read("killed.edn"))[:2] == (["n8", "n9", "n10"], 9)
    assert caplog.text == ""
    assert read("quiet.edn")[0].details["nodes_from"] == "assumed"
    assert "--nodes" in caplog.text


def test_rejects_have_their_line_and_reason(script, read):
    lines = script.text().split("\n")
    lines[1:1] = ["{:type :ok, :f", "{:f :publish}", '{:type :ok, :time "noon"}', "{:type :ok, :f :fetch, :value [1]}"]
    run = script.save(Path("store"), NAME)
    (run / "history.edn").write_bytes("\n".join(lines).encode() + b"{:type :info, :process :nemesis, :f :\xff}")
    (capture,) = read(run)
    assert capture.details["op_count"] == len(script.ops) + 1
    assert {reject.source for reject in capture.rejects} == {f"{NAME}/{STAMP}/history.edn"}
    reasons = {2: "cut off", 3: ":type is not", 4: "not an integer", 5: "without a process"}
    assert [reject.line for reject in capture.rejects] == list(reasons)
    assert all(reasons[reject.line] in reject.reason for reject in capture.rejects)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is empty"),
        (b"<html>", "line 1: it is not a map"),
        (b"words\n" * 20, "more than 10 of its ops"),
        (gzip.compress(b"{:type :ok}\n" * 9)[:-9], "cut off"),
        (gzip.compress(b" " * 10**6), "gunzip it first"),
    ],
    ids=["empty", "foreign", "too many rejects", "cut-off gzip", "gzip bomb"],
)
def test_an_unreadable_history_is_refused(script, read, monkeypatch, content, reason):
    monkeypatch.setattr(jepsen_ops, "MAX_REJECTS", 10)
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    run = script.save(Path("store"), NAME, results="{}")
    (run / "history.edn").write_bytes(content)
    with pytest.raises(FormatError, match=reason):
        read(run)
