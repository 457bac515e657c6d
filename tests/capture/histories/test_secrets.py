"""Only what the verdict and the faults need reaches the lake. No Spark."""

import json
from pathlib import Path

import pytest

from acklake.lake import raw
from acklake.model.fault_run import RunDetails
from acklake.text import edn
from acklake.transforms.histories.history_faults import run_faults
from tests.support.command import run_command
from tests.support.histories import Script
from tests.support.lakes import HISTORY, storage_of, write_run

SECRETS = [
    '"S3CRET"',
    '"nats --password S3CRET server ls"',
    '"nats://u:S3CRET@ss@n1"',
    ":S3CRET",
    "S3CRET",
    '[:token "S3CRET"]',
    '["nats" "--password" "S3CRET"]',
    "[:nats :--password :S3CRET]",
    '#{"S3CRET"}',
    '{:jwt "S3CRET", :seed S3CRET, :Password :S3CRET, :pin 73737373}',
    '{"S3CRET" true, "pin" 73737373}',
    '{"n1" "S3CRET", "n2" [[:io-error "S3CRET"]], "u:S3CRET@n3" :killed}',
    '[{:node "n1", :file "S3CRET", :size "S3CRET", :cmd ["S3CRET"]}]',
    '#error {:via [{:type "S3CRET", :message "S3CRET"}], :data #object[a.B 0x1 "S3CRET"]}',
    '#S3CRET #"S3CRET"',
]
PLACES = [
    ":type :ok, :process 1, :f :publish, :value {}",
    ":type :ok, :process 1, :f :fetch, :value [{}]",
    ":type :fail, :process 1, :f :fetch, :value {}",
    ":type :ok, :process 1, :f :login, :value {}",
    ':type :info, :process 1, :f :publish, :value "1-0", :error {}',
    ":type :info, :process 1, :f :fetch, :value nil, :error [:no-client {}]",
    ":type :info, :process 1, :f :crash, :value nil, :exception {}",
    ":type :ok, :process 1, :f :publish, :value 1, :seq {}",
    ":type :ok, :process 1, :f :publish, :value 1, {} 1",
    ":type :info, :process {}, :f :crash, :value nil",
    ":type :info, :process :nemesis, :f :kill, :value {}",
    ":type :info, :process :nemesis, :f :leave, :value {}",
    ":type {}, :process 1, :f :publish, :value 1",
]


def imported(path, *flags):
    """All that was stored or printed, and the run."""
    outcome = run_command("import", path, "--lake", "lake", *flags)
    storage = storage_of("lake")
    stored = b"".join(storage.read(key) for key in storage.keys("")).decode()
    (capture_id,) = raw.all_captures(storage)
    return stored + outcome.out + outcome.err, RunDetails.model_validate(raw.open_capture(storage, capture_id).details)


@pytest.mark.parametrize("place", PLACES)
def test_no_secret_in_an_op_is_stored_or_shown(place):
    ops = "".join(f"{{:index 9, :time 9, {place.format(secret)}}}\n" for secret in SECRETS)
    seen, run = imported(write_run("store", history=HISTORY + ops))
    assert run.op_count == 6 + (0 if place.startswith(":type {}") else len(SECRETS))
    assert "S3CRET" not in seen
    assert "73737373" not in seen


def test_nor_one_in_a_json_history():
    values = ["swordfish", ["swordfish"], {"cmd": ["nats", "swordfish"], "token": "swordfish", "pin": 73737373}]
    ops = [
        {"type": "info", "process": process, "f": "kill", key: value}
        for process in (1, "nemesis")
        for key in ("value", "error", "exception")
        for value in values
    ]
    Path("history.json").write_text(json.dumps(ops))
    seen, run = imported("history.json")
    assert (run.op_count, "swordfish" in seen, "73737373" in seen) == (len(ops), False, False)


@pytest.mark.parametrize(
    "log",
    [
        'Running test:\n{:name "queue --token S3CRET", :nodes ["a" "nats://u:S3CRET@b"], :ssh {:password "S3CRET"}\n'
        ' :version "https://u:S3CRET@host/nats.tgz", :sync-interval "S3CRET"}',
        "Command line:\nlein run test --password S3CRET --nodes a,u:S3CRET@b --version u:S3CRET@h\n"
        'Running test:\n{:name "queue token=S3CRET"}',
    ],
    ids=["test map", "command line"],
)
def test_nor_one_in_the_settings(log):
    folder = write_run("moved", "elsewhere", history=HISTORY + "broken\n")
    (folder / "jepsen.log").write_text(log)
    (folder / "results.edn").write_text('{:valid? "S3CRET", :lost-on-node {"u:S3CRET@b" {:lost-count 1}}}')
    (folder / "a").mkdir()
    (folder / "a/nats.conf").write_text('users: [{user: a, password: "S3CRET"}]')
    seen, run = imported(folder)
    assert "S3CRET" not in seen
    assert (run.test_name, run.nodes[0], len(run.nodes), run.results_valid) == ("queue ...", "a", 2, "unknown")


@pytest.mark.parametrize("style", ["plain", "json"])
def test_faults_keep_their_nodes_and_sizes_when_nothing_else_names_the_nodes(style):
    script = Script(("db-a", "db-b", "db-c")).send(1)
    script.nemesis("leave", '"db-b"', '["db-b" "no leader"]').nemesis("join", '"db-b"', '["db-b" :started]')
    script.nemesis("bump-clock", '{"db-c" -250}', '{"db-c" -250}')
    damage = '[{:node "db-a", :file "/data/jetstream/$G/streams/S/msgs/1.blk", :size -9}]'
    script.nemesis("truncate-file", damage, '{"db-a" ["done"]}').nemesis("bitflip-file-chunks", "[]", "{}")
    script.nemesis("start-packet", '[:one {:delay {:time "50ms"}}]', '[:shaped {"db-d" ["db-a"]}]')
    if style == "json":
        for op in script.ops:
            op["value"] = as_json(op["value"])
    Path("history").write_text(script.text(style))
    faults = run_faults(imported("history")[1])
    assert [(fault.kind, fault.nodes) for fault in faults] == [
        ("leave", ["db-b"]),
        ("clock", ["db-c"]),
        ("truncate", ["db-a"]),
        ("packet", ["db-d"]),
    ]
    details = ['"db-b"', '{"db-c" -250}', damage, '[:one {:delay {:time "50ms"}}]']
    assert [as_json(edn.loads(fault.detail)) for fault in faults] == [as_json(edn.loads(each)) for each in details]


def as_json(value):
    if isinstance(value, dict):
        return {edn.name_of(key): as_json(item) for key, item in value.items()}
    return list(map(as_json, value)) if isinstance(value, tuple) else edn.name_of(value) or value


def test_a_run_keeps_the_id_that_the_first_release_gave_it():
    folder = write_run("store", history=HISTORY + '{:type :info, :process 0, :f :crash, :error {:token "S3CRET"}}\n')
    (folder / "jepsen.log").write_text('Running test:\n{:name "queue --token S3CRET"}')
    (landed,) = run_command("import", folder, "--lake", "lake", "--format", "json").json
    assert landed["capture_id"] == "history-abe5651f732baccbe567"
