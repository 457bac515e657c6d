"""One writer at a time, on a folder and on a real S3 server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from acklake.errors import AcklakeError
from acklake.lake.head import Head, read_head, replace_head
from acklake.lake.lease import KEY, Lease, leased
from tests.support.command import run_command
from tests.support.lakes import import_round, storage_of
from tests.support.processes import wait_for


def test_of_many_that_ask_at_once_one_gets_it(anywhere):
    leases = [Lease(storage_of(anywhere), 600) for _ in range(6)]
    start = threading.Barrier(len(leases))

    def take(lease):
        start.wait()
        return lease.take()

    for _ in ("a new lake", "a released lease"):
        with ThreadPoolExecutor(len(leases)) as pool:
            holders = list(pool.map(take, leases))
        assert holders.count(None) == 1
        leases[holders.index(None)].release()


@pytest.mark.parametrize("command", ["run", "rebuild"])
def test_a_second_writer_leaves_and_names_the_first(anywhere, corpus, monkeypatch, command):
    monkeypatch.setenv("ACKLAKE_LEASE_WAIT_S", "0")
    with leased(storage_of(anywhere), 0, 600):
        import_round(corpus, anywhere, 1, days_ago=1)  # captures need no lease
        refusal = run_command(command, "--lake", anywhere, code=3).err
    assert "is being written by process" in refusal
    assert len(refusal.splitlines()) == 1
    assert len(storage_of(anywhere).keys("inbox")) == 1


def test_a_second_writer_waits_its_turn(anywhere):
    events = []

    def second():
        with leased(storage_of(anywhere), 120):
            events.append("second begins")

    with ThreadPoolExecutor() as pool:
        with leased(storage_of(anywhere), 0, 600):
            waiting = pool.submit(second)
            with pytest.raises(TimeoutError):
                waiting.result(1)
            events.append("first ends")
        waiting.result()
    assert events == ["first ends", "second begins"]


def test_the_holder_renews_it_unasked(anywhere):
    storage = storage_of(anywhere)
    with leased(storage, 0, 1):
        first = storage.read(KEY)
        assert wait_for(lambda: storage.read(KEY) != first, "a renewal")


@pytest.mark.parametrize("clock", ["right", "years ahead"])
def test_a_silent_holders_lease_expires_and_it_may_not_go_on(anywhere, clock):
    storage = storage_of(anywhere)
    silent = Lease(storage, 1)
    assert silent.take() is None
    if clock != "right":
        storage.write(KEY, json.dumps(json.loads(storage.read(KEY)) | {"expires_at": "2999-01-01T00:00:00Z"}).encode())

    with leased(storage, 120, 600) as successor:
        with pytest.raises(AcklakeError, match="lost its lease"):
            silent.confirm()
        silent.release()
        successor.confirm()


def test_a_writer_that_was_overtaken_cannot_replace_the_head(anywhere):
    storage = storage_of(anywhere)
    paused, successor = Head(writing="paused"), Head(writing="successor")
    assert replace_head(storage, Head(), paused)
    assert replace_head(storage, paused, successor)
    assert not replace_head(storage, paused, Head(versions={"captures": 1}))
    assert read_head(storage) == successor
