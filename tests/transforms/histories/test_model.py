"""Seeded random histories: Spark's masks against plain sets."""

import hashlib
import random
import re
from collections import Counter

import pytest

from acklake.capture.histories import parts
from acklake.text import edn
from acklake.transforms.histories import history_runs, tables
from acklake.transforms.histories.tables import judge_histories
from tests.support.histories import Script, judge, land_all, pick

SEEDS = range(40)
ODD_VALUES = ["", "7", "07-1", "1-", "-1", "a b", 'q"}, :f', "é", -7, 10**30, f"1-{10**18}", None, (1, "x y")]


def random_script(seed):
    rng = random.Random(seed)
    nodes = tuple(rng.sample(["n1", "n2", "n10", "db a", "z", "y", "x"], rng.randint(1, 7)))
    script = Script(nodes, rng.randint(len(nodes), 3 * len(nodes)))
    # Counters that start at the edges of a block and of a long, and now and then skip a block.
    first = rng.choice([0, 55, 10**18 - 9000])
    sent = []
    for number in range(rng.randint(1, 250)):
        writer = rng.randrange(3) + script.concurrency * (number // 120)
        script.counters[writer] += rng.choices([1, 70], [60, 1])[0]
        value = first + number if seed % 5 == 0 else f"{writer}-{first + script.counters[writer]}"
        value = rng.choices([value, rng.choice(ODD_VALUES), rng.choice(sent or [value])], [30, seed % 2, 1])[0]
        script.send(value, writer, rng.choices(["ok", "fail", "info", None], [20, 1, 1, 1])[0])
        sent.append(value)

    def with_a_gap(values):
        start = rng.choice([0, rng.randint(0, len(values))])
        return values[:start] + values[start + rng.choice([0, 1, 40, 200]) :]

    stream = with_a_gap(sent) + rng.sample(["99-1", "0-9999", 12345, *ODD_VALUES], rng.choice([0, 2]))
    for thread in rng.sample(range(script.concurrency), rng.randint(0, script.concurrency)):
        script.drain(with_a_gap(stream), thread + script.concurrency * rng.randrange(4))
    return script


def position(message):
    """A message's writer and counter. One of no known form is its own writer."""
    pair = re.fullmatch(r'"([1-9]\d{0,17}|0)-([1-9]\d{0,17}|0)"', message)
    if pair:
        return int(pair[1]), int(pair[2])
    return (-1, int(message)) if re.fullmatch(r"\d{1,18}", message) else (message, 0)


def as_stored(op):
    """The op's value, with a digest for each message of no known form."""

    def stored(value):
        text = edn.dumps(value)
        is_known = value is None or isinstance(position(text)[0], int)
        return text if is_known else f'#sha256 "{hashlib.sha256(text.encode()).hexdigest()}"'

    is_batch = op["f"].name == "fetch" and op["value"] is not None
    return f"[{' '.join(map(stored, op['value']))}]" if is_batch else stored(op["value"])


def losses(acked, read):
    seen = [position(message) for message in read]
    kinds = Counter()
    for writer, counter in map(position, acked - read):
        others = [other for by, other in seen if by == writer]
        kinds["postfix" if counter > max(others, default=-1) else "prefix" if counter < min(others) else "middle"] += 1
    return {"lost_count": kinds.total(), **{f"lost_{k}_count": kinds[k] for k in ("prefix", "middle", "postfix")}}


def model(script):
    published, read_on = {kind: set() for kind in ("invoke", "ok", "fail", "info")}, {}
    for op in script.ops:
        if op["f"].name == "publish":
            published[op["type"].name].add(edn.dumps(op["value"]))
        elif op["type"].name == "ok":
            node = script.nodes[op["process"] % script.concurrency % len(script.nodes)]
            read_on.setdefault(node, set()).update(map(edn.dumps, op["value"]))
    attempted, acked, read = published["invoke"], published["ok"], set().union(*read_on.values())
    nodes = [{"node": node} | losses(acked, read_on.get(node, set())) for node in script.nodes]
    verdict = losses(acked, read) | {
        "attempt_count": len(attempted),
        "acknowledged_count": len(acked),
        "read_count": len(read),
        "ok_count": len(attempted & read),
        "unexpected_count": len(read - attempted),
        "recovered_count": len(attempted & read - acked),
        "diverged_count": sum(any(message not in held for held in read_on.values()) for message in acked & read),
        "valid": read <= attempted and not any(node["lost_count"] for node in nodes),
    }
    return verdict, nodes, read_on


def save(store, seeds):
    for seed in seeds:
        random_script(seed).save(store, str(seed), ["plain", "reversed", "plain", "records", "json", "plain"][seed % 6])


@pytest.fixture(scope="module")
def runs(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    save(folder / "store", SEEDS)
    return judge(spark, folder / "store", folder)


@pytest.mark.parametrize("seed", SEEDS)
def test_spark_agrees_with_sets(runs, seed):
    script, run = random_script(seed), runs[str(seed)]
    verdict, nodes, read_on = model(script)
    assert {name: run["run_verdicts"][0][name] for name in verdict} == verdict
    assert pick(run["node_verdicts"], *nodes[0]) == pick(nodes, *nodes[0])
    assert sorted((op["index"], op["time_ns"], op["type"], op["f"], op["value"]) for op in run["history_ops"]) == [
        (op["index"], op["time"], op["type"].name, op["f"].name, as_stored(op)) for op in script.ops
    ]
    for node in (node for node in nodes if node["node"] in read_on):
        windows = [window for window in run["loss_windows"] if window["node"] == node["node"]]
        assert sum(window["lost_count"] for window in windows) == node["lost_count"]
        check_ranges([row for row in run["replica_contents"] if row["server"] == node["node"]], read_on[node["node"]])


def check_ranges(ranges, held):
    assert sum(row["messages"] for row in ranges) == len(held)
    numbered = {place for place in map(position, held) if isinstance(place[0], int)}
    ranges = [row for row in ranges if row["writer"] < 10**18]
    firsts = {(writer, counter) for writer, counter in numbered if (writer, counter - 1) not in numbered}
    lasts = {(writer, counter) for writer, counter in numbered if (writer, counter + 1) not in numbered}
    assert (set(pick(ranges, "writer", "from_counter")), set(pick(ranges, "writer", "to_counter"))) == (firsts, lasts)


def test_more_runs_take_no_more_spark_jobs(spark, tmp_path):
    jobs = []
    for count in (4, 40):
        folder, group = tmp_path / str(count), f"{count} runs"
        save(folder / "store", range(count))
        spark.sparkContext.setLocalProperty("spark.jobGroup.id", group)
        try:
            judge_histories(spark, *land_all(folder / "store", folder))
        finally:
            spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
        spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
        jobs.append(len(spark.sparkContext.statusTracker().getJobIdsForGroup(group)))
    assert 0 < jobs[1] <= jobs[0]


@pytest.mark.parametrize(
    ("module", "limit"), [(parts, "PART_BYTES"), (tables, "WHOLE_BYTES")], ids=["in parts", "uncut, as in format 1"]
)
def test_the_rows_are_the_same_however_many_tasks_share_a_run(spark, runs, tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2000)
    monkeypatch.setattr(history_runs, "OPS_PER_BUCKET", 20)
    save(tmp_path / "store", SEEDS[:6])
    batch = "spark.sql.execution.arrow.maxRecordsPerBatch"
    spark.conf.set(batch, "37")
    try:
        shared = judge(spark, tmp_path / "store", tmp_path)
    finally:
        spark.conf.unset(batch)
    assert any(tmp_path.rglob("2-publishes.edn")) == (module is parts)
    assert any(file.stat().st_size > 2000 for file in tmp_path.rglob("publishes.edn"))
    for name, found in shared.items():
        assert {table: sorted(rows, key=repr) for table, rows in found.items()} == {
            table: sorted(rows, key=repr) for table, rows in runs[name].items() if rows
        }
