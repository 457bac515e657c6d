"""The raw store and the lake's format, on a folder and on a real S3 server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from acklake.lake import raw
from acklake.lake.head import FORMAT
from tests.support.command import run_command
from tests.support.lakes import import_round, store_of, write_run

DAMAGE = {
    "a flipped bit": (raw.SNAPSHOT_FILE, lambda content: content[:50] + bytes([content[50] ^ 1]) + content[51:]),
    "a cut file": (raw.SNAPSHOT_FILE, lambda content: content[:-1]),
    "a lost file": (raw.SNAPSHOT_FILE, None),
    "a cut manifest": ("manifest.json", lambda content: content[:-5]),
    "a manifest that still parses": ("manifest.json", lambda content: content.replace(b"prod", b"qrod")),
}


@pytest.mark.parametrize(("name", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_object_makes_its_capture_a_reject(anywhere, corpus, name, damage):
    store, capture_id = store_of(anywhere), import_round(corpus, anywhere, 1, days_ago=1)
    assert raw.open_capture(store, capture_id).kind == "snapshot"
    key = f"raw/{capture_id}/{name}"
    store.write(key, damage(store.read(key))) if damage else store.delete(key)

    opened = raw.open_capture(store, capture_id)

    assert (opened.capture_id, opened.kind) == (capture_id, "unreadable")
    assert [reject.source for reject in opened.rejects] == [key]


def test_more_than_a_page_of_objects_is_listed(on_s3, s3):
    store = store_of(on_s3)
    waiting = [f"{number:04}" for number in range(1050)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: store.write(f"inbox/{name}", b""), waiting))
    assert s3.client.list_objects_v2(Bucket=store.bucket, Prefix=f"{store.prefix}inbox/")["IsTruncated"]
    assert raw.inbox(store) == waiting


def test_the_first_capture_records_the_format(anywhere, corpus):
    import_round(corpus, anywhere, 1, days_ago=1)
    assert json.loads(store_of(anywhere).read("head.json"))["format"] == FORMAT


@pytest.mark.parametrize("command", ["run", "rebuild", "maintain", "status", "import", "sweep"])
def test_a_newer_format_is_refused_and_left_alone(command):
    store = store_of("lake")
    store.write("head.json", json.dumps({"format": FORMAT + 1, "versions": "of another shape"}).encode())
    inputs = [write_run("store")] if command in ("import", "sweep") else []

    refusal = run_command(command, *inputs, code=3).err

    assert f"has format {FORMAT + 1}" in refusal
    assert "Upgrade acklake" in refusal
    assert store.keys("") == ["head.json"]
