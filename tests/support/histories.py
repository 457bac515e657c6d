"""Small histories written op by op, and a whole store taken through Spark at once."""

import json
from collections import defaultdict

from acklake.capture.files import read_evidence
from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from acklake.text import edn
from acklake.transforms.histories.tables import judge_histories

SECOND = 10**9
STAMP = "20251119T155654.398-0600"


class Script:
    """A history in which each op takes a millisecond. Process p talks to node p while p is below the node count."""

    def __init__(self, nodes=("n1", "n2", "n3"), concurrency=None):
        self.nodes = nodes
        self.concurrency = concurrency or len(nodes)
        self.ops = []
        self.now = 0
        self.counters = defaultdict(int)

    def op(self, kind, process, f, value, **extra):
        self.now += 10**6
        head = {"index": len(self.ops), "time": self.now, "type": edn.Keyword(kind), "process": process}
        self.ops.append(head | {"f": edn.Keyword(f), "value": value} | extra)
        return self

    def wait(self, seconds):
        self.now += seconds * SECOND
        return self

    def send(self, value, process=0, outcome="ok"):
        self.op("invoke", process, "publish", value)
        return self.op(outcome, process, "publish", value) if outcome else self

    def publish(self, count, process=0):
        values = [f"{process}-{self.counters[process] + step}" for step in range(count)]
        self.counters[process] += count
        for value in values:
            self.send(value, process)
        return values

    def fetch(self, process, values):
        return self.op("invoke", process, "fetch", None).op("ok", process, "fetch", tuple(values))

    def drain(self, values, *processes):
        """Each process, by default one per node, gets these values and then finds no more."""
        for process in processes or range(len(self.nodes)):
            self.fetch(process, values).fetch(process, [])
        return self

    def nemesis(self, f, request, result):
        for value in (request, result):
            self.op("info", edn.Keyword("nemesis"), f, edn.loads(value))
        return self

    def kill(self, *nodes):
        self.nemesis("kill", ":one", "{" + " ".join(f'"{node}" :killed' for node in nodes) + "}")
        return self.wait(1).nemesis("start", ":all", "{" + " ".join(f'"{node}" :started' for node in self.nodes) + "}")

    def text(self, style="plain"):
        ops = [{edn.Keyword(key): value for key, value in op.items()} for op in self.ops]
        if style == "json":
            return json.dumps(self.ops, default=lambda keyword: keyword.name)
        if style == "reversed":
            return "".join(edn.dumps(dict(reversed(op.items()))) + "\n" for op in ops)
        if style == "records":
            return "[" + "\n ".join("#jepsen.history.Op" + edn.dumps(op).replace(", :t", ",\n  :t") for op in ops) + "]"
        return "".join(edn.dumps(op) + "\n" for op in ops)

    def save(self, store, name, style="plain", results=None):
        folder = store / name / STAMP
        folder.mkdir(parents=True)
        (folder / ("history.json" if style == "json" else "history.edn")).write_text(self.text(style), "utf-8")
        settings = f':name "{name}"\n :nodes {edn.dumps(self.nodes)}\n :concurrency {self.concurrency}'
        (folder / "jepsen.log").write_text(f"INFO jepsen.core: Running test:\n{{{settings}}}\n", "utf-8")
        if results:
            (folder / "results.edn").write_text(results)
        return folder


def land_all(path, workdir):
    store = FolderStorage(workdir / "lake")
    return store, [land(store, capture)[0] for capture in read_evidence([path], workdir)]


def judge(spark, path, workdir):
    """The rows of every run under `path`: by test name, then by table."""
    tables = judge_histories(spark, *land_all(path, workdir)).tables
    rows = {table: frame.toArrow().to_pylist() for table, frame in tables.items()}
    names = {run["run_id"]: run["test_name"] for run in rows["fault_runs"]}
    runs = {name: defaultdict(list) for name in names.values()}
    for table, found in rows.items():
        for row in found:
            runs[names[row["capture_id"]]][table].append(row)
    return runs


def pick(rows, *columns):
    """These columns of each row, as sorted tuples."""
    return sorted((tuple(row[column] for column in columns) for row in rows), key=repr)
