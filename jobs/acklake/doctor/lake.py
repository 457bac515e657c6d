"""Spark's and deltalake's own ways to the lake, and the executors' Python. The Spark checks share one JVM."""

import re
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from acklake.errors import AcklakeError
from acklake.lake.spark.java import find_java
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_storage
from acklake.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# A master with no free worker accepts a job, and never runs it.
PATIENCE_S = 180
# A check is left out when one that it needs has failed, since it could only say the same again, slowly.
NEEDS = {
    "deltalake": {"lake"},
    "spark session": {"java", "jars", "spark", "lake"},
    "spark lake": {"spark session"},
    "spark python": {"spark session"},
}


def lake_checks(settings: Settings) -> dict[str, Callable[[], str]]:
    return {
        "deltalake": partial(_deltalake, settings),
        "spark session": partial(_session, settings),
        "spark lake": partial(_spark_lake, settings),
        "spark python": partial(_spark_python, settings),
    }


def try_java() -> str:
    try:
        return find_java()
    except AcklakeError as error:
        raise AcklakeError(f"{error} Only `run`, with `rebuild` and `maintain`, needs it.") from None


def _deltalake(settings: Settings) -> str:
    """acklake only reads with deltalake, so the table is made here and copied to the lake."""
    import pyarrow as pa
    from deltalake import write_deltalake

    storage = open_storage(settings)
    with _scratch(storage) as table, tempfile.TemporaryDirectory() as folder:
        write_deltalake(folder, pa.table({"id": [0]}))
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            storage.write(f"{table}/{file.relative_to(folder).as_posix()}", file.read_bytes())
        _read(storage, table, "Check the endpoint, its CA and the region")
    return f"read a table in {storage.location}"


def _session(settings: Settings) -> str:
    with _spark(settings, "run a job", "Check the master's workers, and that they can reach this host") as spark:
        spark.range(1).collect()
        return f"Spark {spark.version} ran a job on {spark.sparkContext.master}"


def _spark_lake(settings: Settings) -> str:
    storage = open_storage(settings)
    fix = "Check the policy, and that the executors can reach the lake"
    with _scratch(storage) as table, _spark(settings, f"write to {storage.location}", fix) as spark:
        spark.range(1).coalesce(1).write.format("delta").save(storage.spark_path(table))
        _read(storage, table, "Spark wrote it, so check that the executors and this host see the same lake")
        assert spark._jvm
        path = spark._jvm.org.apache.hadoop.fs.Path(storage.spark_path(table))
        path.getFileSystem(spark._jsc.hadoopConfiguration()).delete(path, True)
    return f"committed a table in {storage.location}, and deleted it"


def _spark_python(settings: Settings) -> str:
    def pyarrow_version(_: int) -> str:  # nested, so that it travels whole and imports nothing of ours
        import platform

        try:
            import pyarrow
        except ImportError:
            raise RuntimeError(f"there is no pyarrow on {platform.node()}") from None
        return f"Python {platform.python_version()} with pyarrow {pyarrow.__version__}"

    fix = "Executors need this host's minor version of Python, with pyarrow. Install that, or name it in PYSPARK_PYTHON"
    with _spark(settings, "run Python on the executors", fix) as spark:
        tasks = spark.sparkContext.defaultParallelism
        found = set(spark.sparkContext.parallelize(range(tasks), tasks).map(pyarrow_version).collect())
        spark.range(tasks, numPartitions=tasks).mapInArrow(lambda batches: batches, "id long").collect()
    return f"the executors have {', '.join(sorted(found))}"


@contextmanager
def _spark(settings: Settings, task: str, fix: str) -> Iterator["SparkSession"]:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    from acklake.lake.spark.session import start_spark  # slow to import

    spark = start_spark(settings, open_storage(settings))
    is_late = threading.Event()

    def give_up() -> None:
        is_late.set()
        spark.sparkContext.cancelAllJobs()

    alarm = threading.Timer(PATIENCE_S, give_up)
    alarm.start()
    try:
        yield spark
    except (PySparkException, Py4JError) as error:
        cause = f"it was not done in {PATIENCE_S} s" if is_late.is_set() else _cause(str(error))
        raise AcklakeError(f"Spark could not {task}: {cause}. {fix}.") from None
    finally:
        alarm.cancel()


def _cause(trace: str) -> str:
    """The innermost message of a Python or a Java trace."""
    python = re.findall(r"^\s*[\w.]+Error: (.+)", trace, re.MULTILINE)
    program = re.findall(r"Cannot run program .+", trace)
    java = re.findall(r"^(?:: |Caused by: )(.+)", trace, re.MULTILINE)
    return str((python or program or java or [trace.strip().partition("\n")[0]])[-1][:300].rstrip("."))


@contextmanager
def _scratch(storage: Storage) -> Iterator[str]:
    folder = f"probe-{uuid.uuid4().hex}"
    try:
        yield folder
    finally:
        with suppress(AcklakeError):  # the check's own failure is the one to tell
            storage.delete_all(folder)


def _read(storage: Storage, table: str, fix: str) -> None:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        DeltaTable(storage.uri(table), storage_options=storage.delta_options()).to_pyarrow_dataset().to_table()
    except (DeltaError, OSError) as error:
        # Without its colours, the table's long path and the server's XML.
        cause = " ".join(re.sub(rf"(?s)\x1b\[[\d;]*m|/{table}/[\w/.-]*|:? *<[?E].*", "", str(error)).split())[:500]
        raise AcklakeError(f"deltalake cannot read a new table in {storage.location}: {cause}. {fix}.") from None
