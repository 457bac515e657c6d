"""A name that is not UTF-8 stops nothing, and is shown with its bytes spelled out."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from acklake.lake import raw
from tests.support.command import run_command
from tests.support.lakes import CASE, HISTORY, storage_of, write_run

CAFE, SHOWN = os.fsdecode(b"caf\xe9"), "caf\\xe9"


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    monkeypatch.setenv("ACKLAKE_SWEEP_QUIET_S", "0")
    monkeypatch.setenv("ACKLAKE_LAKE", "lake")


def landed():
    """The kinds, the tests' names and the rejects' sources."""
    found = [raw.open_capture(storage_of("lake"), capture_id) for capture_id in raw.all_captures(storage_of("lake"))]
    names = {each.details["test_name"] for each in found if each.kind == "history"}
    return {each.kind for each in found}, names, {reject.source for each in found for reject in each.rejects}


@pytest.mark.parametrize("packed", [False, True])
def test_import(corpus, packed):
    write_run(f"{CAFE}/store", name=CAFE)
    replies = shutil.copytree(corpus / CASE / "01", Path(CAFE, os.fsdecode(b"\xe9" * 200)))
    (replies / "n1.jsz.json").rename(replies / f"{CAFE}.json")
    Path(CAFE, f"{CAFE}.jsz").write_text("{")
    Path(CAFE, f"{CAFE}.csv").write_text("stream,seq,time\nA,1,1700000000\nA,x,y\n")
    Path(CAFE, f"{CAFE}.zip").write_bytes(b"PK\x03\x04")
    outcome = run_command("import", shutil.make_archive(CAFE, "tar", ".", CAFE) if packed else CAFE)
    rejected = {f"{SHOWN}.{suffix}" for suffix in ("jsz", "csv", "zip")}
    assert landed() == ({"history", "snapshot", "ledger", "unreadable"}, {SHOWN}, rejected)
    assert f"{SHOWN}.csv, line 3" in outcome.err


def test_a_refusal_shows_the_name(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert f"{SHOWN} does not exist" in run_command("import", CAFE, code=3).err
    Path(CAFE).write_text("Notes")
    assert f"{SHOWN}: it is no evidence" in run_command("import", CAFE, code=3).err
    assert f"{SHOWN} is not UTF-8" in run_command("sweep", f"s3://bucket/{CAFE}", code=3).err


def test_a_sweep_of_a_folder():
    (write_run(f"{CAFE}/store", name=CAFE) / CAFE).touch()
    Path(CAFE, f"{CAFE}.zip").write_bytes(b"PK\x03\x04")
    run_command("sweep", CAFE)
    assert landed() == ({"history", "unreadable"}, {SHOWN}, {f"{SHOWN}.zip"})
    assert "Added 0 captures." in run_command("sweep", CAFE).out


class BucketOverAFolder(BaseHTTPRequestHandler):
    """AWS refuses such keys. A gateway to a file system lists them."""

    def do_GET(self):
        entry = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
        entries = "".join(map(entry.format, ["caf%E9/history.edn", "sound/history.edn"]))
        if "list-type" in self.path:
            status, body = 200, f"<ListBucketResult><EncodingType>url</EncodingType>{entries}</ListBucketResult>"
        else:
            status, body = (200, HISTORY) if "sound" in self.path else (404, "<Error><Code>NoSuchKey</Code></Error>")
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())


def test_a_sweep_of_a_bucket():
    with HTTPServer(("127.0.0.1", 0), BucketOverAFolder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        Path("acklake.toml").write_text(f's3.endpoint = "http://127.0.0.1:{server.server_port}"')
        try:
            run_command("sweep", "s3://bucket")
        finally:
            server.shutdown()
    assert landed() == ({"history", "unreadable"}, {"history.edn"}, {"s3://bucket/caf\ufffd/history.edn"})
