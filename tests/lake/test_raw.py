"""The raw store and the lake's format, on a folder and on a real S3 server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from acklake.lake import raw
from acklake.lake.head import FORMAT
from tests.support.command import run_command
from tests.support.lakes import import_round, storage_of, write_run

DAMAGE = {
    "a flipped bit": (raw.SNAPSHOT_FILE, lambda content: content[:50] + bytes([content[50] ^ 1]) + content[51:]),
    "a cut file": (raw.SNAPSHOT_FILE, lambda content: content[:-1]),
    "a lost file": (raw.SNAPSHOT_FILE, None),
    "a cut manifest": ("manifest.json", lambda content: content[:-5]),
    "a manifest that still parses": ("manifest.json", lambda content: content.replace(b"prod", b"qrod")),
}


@pytest.mark.parametrize(("name", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_object_makes_its_capture_a_reject(anywhere, corpus, name, damage):
    storage, capture_id = storage_of(anywhere), import_round(corpus, anywhere, 1, days_ago=1)
    assert raw.open_capture(storage, capture_id).kind == "snapshot"
    key = f"raw/{capture_id}/{name}"
    storage.write(key, damage(storage.read(key))) if damage else storage.delete(key)

    opened = raw.open_capture(storage, capture_id)

    assert (opened.capture_id, opened.kind) == (capture_id, "unreadable")
    assert [reject.source for reject in opened.rejects] == [key]


def test_more_than_a_page_of_objects_is_listed(on_s3, s3):
    storage = storage_of(on_s3)
    waiting = [f"{number:04}" for number in range(1050)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: storage.write(f"inbox/{name}", b""), waiting))
    assert s3.client.list_objects_v2(Bucket=storage.bucket, Prefix=f"{storage.prefix}inbox/")["IsTruncated"]
    assert raw.inbox(storage) == waiting


def test_the_first_capture_records_the_format(anywhere, corpus):
    import_round(corpus, anywhere, 1, days_ago=1)
    assert json.loads(storage_of(anywhere).read("head.json"))["format"] == FORMAT


@pytest.mark.parametrize("command", ["run", "rebuild", "maintain", "status", "import", "sweep"])
def test_a_newer_format_is_refused_and_left_alone(command):
    storage = storage_of("lake")
    storage.write("head.json", json.dumps({"format": FORMAT + 1, "versions": "of another shape"}).encode())
    inputs = [write_run("store")] if command in ("import", "sweep") else []

    refusal = run_command(command, *inputs, code=3).err

    assert f"has format {FORMAT + 1}" in refusal
    assert "Upgrade acklake" in refusal
    assert storage.keys("") == ["head.json"]
