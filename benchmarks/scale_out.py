"""A fleet and a history, each also ten times as large, on a standalone master with two one-core workers.

It prints each executor's share of the tasks' time, and the memory of the driver, whose heap is held to 1 GB.
Run it from the checkout: python -m benchmarks.scale_out
"""

import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from benchmarks.fleet import SERVERS, Fleet
from benchmarks.measuring import acklake
from benchmarks.memory import peak_megabytes
from benchmarks.synthetic_run import PUBLISHED_ACKS, write_run
from tests.support.spark_cluster import LOOPBACK, spark_cluster

REPLICAS = 100_000


def measure(label: str, lake: Path, master: str) -> float:
    """Returns the driver's most resident megabytes, those of its JVM included."""
    events = Path(tempfile.mkdtemp(dir=lake.parent))
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(events), "spark.executor.memory": "2g"}
    conf |= {"spark.eventLog.compress": "false", "spark.eventLog.rolling.enabled": "false"}
    variables = {"ACKLAKE_SPARK_MASTER": master, "ACKLAKE_SPARK_CONF": json.dumps(conf), "ACKLAKE_SPARK_MEMORY": "1g"}
    variables |= LOOPBACK | {"PYSPARK_PYTHON": sys.executable}
    started = time.monotonic()
    peak = peak_megabytes("run", "--lake", lake, variables=variables)
    busy = Counter[str]()
    for line in next(events.glob("app-*")).read_text().splitlines():
        if line.startswith('{"Event":"SparkListenerTaskEnd"'):
            task = json.loads(line)["Task Info"]
            busy[task["Executor ID"]] += task["Finish Time"] - task["Launch Time"]
    shares = " and ".join(f"{each / busy.total():.0%}" for each in busy.values())
    print(f"{label}: {time.monotonic() - started:.0f} s, executors {shares}, driver {peak:,.0f} MB", flush=True)
    return peak


def fleet(folder: Path, times: int, master: str) -> float:
    land(FolderStorage(folder / "lake"), Fleet(times * REPLICAS // (2 * len(SERVERS)), 1).capture(0))
    return measure(f"{times * REPLICAS:,} replicas", folder / "lake", master)


def history(folder: Path, times: int, master: str) -> float:
    acklake("import", write_run(folder / "store", times * PUBLISHED_ACKS), "--lake", folder / "lake")
    peak = measure(f"{times * PUBLISHED_ACKS:,} acks", folder / "lake", master)
    (verdict,) = json.loads(acklake("sql", "FROM run_verdicts", "--lake", folder / "lake", "--format", "json")[1])
    if verdict["acknowledged_count"] != times * PUBLISHED_ACKS:
        sys.exit(f"It counts {verdict['acknowledged_count']:,} acks.")
    return peak


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, spark_cluster(Path(scratch)) as cluster:
        for kind in (fleet, history):
            peaks = []
            for times in (1, 10):
                with tempfile.TemporaryDirectory() as folder:
                    peaks.append(kind(Path(folder), times, cluster.master))
            print(f"ten times the {kind.__name__}: {peaks[1] / peaks[0]:.2f} x the driver's memory", flush=True)


if __name__ == "__main__":
    main()
