"""The cost of commands, and the default PySpark script that start-up times are held against."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

PR_SET_CHILD_SUBREAPER = 36
BASELINE = """
import sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.createDataFrame([(1, "a"), (2, "b")], "n int, k string").write.mode("overwrite").parquet(sys.argv[1])
spark.read.parquet(sys.argv[1]).groupBy("k").count().collect()
"""


@dataclass
class Cost:
    cpu_s: float = 0
    wall_s: float = 0

    def __str__(self) -> str:
        return f"{self.cpu_s:7.1f} CPU s {self.wall_s:7.1f} s elapsed"


@contextmanager
def measured() -> Iterator[Cost]:
    """The cost of the block, until all that it started has ended. The machine must be idle otherwise.

    It counts the whole machine's time, since PySpark's daemon drops that of its workers from every process's account.
    """
    cost = Cost()
    before, start = _busy_s(), time.monotonic()
    yield cost
    with suppress(ChildProcessError):
        while True:
            os.wait()
    cost.cpu_s, cost.wall_s = _busy_s() - before, time.monotonic() - start


def _busy_s() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system)


def adopt_orphans() -> None:
    """Spark's JVM outlives its Python by a moment. Unless it then becomes our child, nobody waits for it."""
    if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        sys.exit("This benchmark needs Linux to wait for the JVM.")


def timed(*command: object, variables: Mapping[str, str] = {}, exit_codes: tuple[int, ...] = (0,)) -> tuple[float, str]:
    """Seconds until the command returned, and its output."""
    start = time.monotonic()
    words = list(map(str, command))
    done = subprocess.run(words, env={**os.environ, **variables}, capture_output=True, text=True, check=False)
    elapsed = time.monotonic() - start
    if done.returncode not in exit_codes:
        sys.exit(f"{words[:4]} exited with {done.returncode}: {done.stderr[-500:]}")
    return elapsed, done.stdout


def acklake(*arguments: object, variables: Mapping[str, str] = {}) -> tuple[float, str]:
    """Any verdict counts as success."""
    return timed(Path(sys.executable).with_name("acklake"), *arguments, variables=variables, exit_codes=(0, 1, 2))


def baseline_s() -> float:
    with tempfile.TemporaryDirectory() as folder:
        variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        return timed(sys.executable, "-c", BASELINE, Path(folder, "table"), variables=variables)[0]
