"""Starts the one JVM of a process."""

import atexit
import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from acklake.errors import AcklakeError
from acklake.lake.spark import s3_access
from acklake.lake.spark.class_cache import WRITES_ARCHIVE, class_cache_flag
from acklake.lake.spark.jars import lake_jars
from acklake.lake.spark.java import find_java
from acklake.lake.spark.shipping import ship_package
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.settings import Settings

log = logging.getLogger(__name__)

# Below this much raw input a run is over before generated code pays for itself.
SMALL_INPUT_BYTES = 20_000_000
# And below this much, before the JVM's optimising compiler and parallel collector do.
LARGE_INPUT_BYTES = 500_000_000
INPUT_BYTES_PER_PARTITION = 128 << 20

# A short run mostly loads classes. Those of Spark and of the checksummed jars need no verifying.
JVM_FLAGS = (
    "-Xss8m -XX:InitialRAMPercentage=5 -XX:MetaspaceSize=400m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
QUICK_COMPILER = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m"
# The file keeps the optimising compiler off query planning and class loading, which are warm but never hot.
OPTIMISING_COMPILER = f'"-XX:CompilerDirectivesFile={Path(__file__).with_name("jit-directives.json")}"'

CLASS_PATH = "spark.driver.extraClassPath"
BASE_CONF = {
    "spark.app.name": "acklake",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    # Fresh memory costs more than the work in it. So batches are small, and Arrow keeps theirs for the next.
    "spark.sql.execution.arrow.maxBytesPerBatch": "4m",
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "10000",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.analyzer.failAmbiguousSelfJoin": "false",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
    "spark.sql.maxPlanStringLength": "1024",
}
LOCAL_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # By default every sort and broadcast takes a page of 64 MB, however few its rows. A task can hold 8,192 pages.
    "spark.buffer.pageSize": "2m",
}
# Intermediate results live on the executors alone, so none may be taken away during a run.
CLUSTER_CONF = {"spark.dynamicAllocation.enabled": "false"}
DELTA_CONF = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    # A replay replaces the rows of old captures and adds those of new ones in one commit.
    "spark.databricks.delta.replaceWhere.constraintCheck.enabled": "false",
    # Readers of a sorted table skip whole row groups, and by default a day would be a single one.
    # Smaller groups gain them nothing more, and cost a scan of any table more requests.
    "spark.databricks.io.skipping.mdc.sortWithinFiles": "true",
    "spark.hadoop.parquet.block.row.count.limit": "150000",
}


def start_spark(settings: Settings, storage: Storage | None, *, input_bytes: int = 0) -> SparkSession:
    """A session for the lake in `storage`, sized for its input. With no storage: local, without Delta or any jar."""
    spark = SparkSession.getActiveSession()
    if spark is None:
        # It would print each failure as JSON, before `spark_errors` can say it in one line.
        PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True
        is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
        context = _join(settings, storage) if is_submitted else _launch(settings, storage, input_bytes)
        if not str(context.master).startswith("local"):
            ship_package(context)
        spark = SparkSession(context)
    for name, value in _sizing(spark, input_bytes).items():
        spark.conf.set(name, settings.spark.conf.get(name, value))
    if storage:
        s3_access.share_login(spark.sparkContext, storage)
        for name, value in storage.hadoop_options().items():
            spark.sparkContext._jsc.hadoopConfiguration().set(name, value)
    return spark


@contextmanager
def spark_errors() -> Iterator[None]:
    """Turns a failure inside the JVM, such as storage going away, into one line."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        log.debug("Spark failed", exc_info=True)
        causes = re.findall(r"^(?:: |Caused by: )(.+)", str(error), re.MULTILINE) or str(error).strip().splitlines()
        raise AcklakeError(
            f"Spark failed: {causes[-1 if isinstance(error, Py4JError) else 0][:300].rstrip('.')}. "
            "Nothing was committed; fix the cause and run again (--verbose shows more)."
        ) from None


def _sizing(spark: SparkSession, input_bytes: int) -> dict[str, str]:
    small = input_bytes < SMALL_INPUT_BYTES
    partitions = max(2 * spark.sparkContext.defaultParallelism, input_bytes // INPUT_BYTES_PER_PARTITION)
    return {
        "spark.sql.shuffle.partitions": "1" if small else str(partitions),
        "spark.sql.maxSinglePartitionBytes": str(2**63 - 1) if small else "128m",
        "spark.sql.adaptive.enabled": str(not small).lower(),
        "spark.sql.codegen.wholeStage": str(not small).lower(),
        "spark.sql.codegen.factoryMode": "NO_CODEGEN" if small else "FALLBACK",
    }


def _join(settings: Settings, storage: Storage | None) -> SparkContext:
    """Under spark-submit the JVM runs already, and its master, memory and jars are the submitter's to choose."""
    SparkContext._ensure_initialized()
    conf = SparkConf()
    for name, value in (BASE_CONF | CLUSTER_CONF | (DELTA_CONF if storage else {}) | settings.spark.conf).items():
        conf.setIfMissing(name, value)
    if _is_on_s3(storage):
        s3_access.load_into(SparkContext._jvm)
        s3_access.configure(conf, is_local=False)
    context = _connect(conf)
    atexit.register(context.stop)
    try:
        assert context._jvm
        if storage:
            context._jvm.org.apache.spark.util.Utils.classForName(DELTA_CONF["spark.sql.extensions"], False, False)
    except Py4JError:
        raise AcklakeError("Spark has no Delta jars. Give them to spark-submit with --jars or --packages.") from None
    return context


def _is_on_s3(storage: Storage | None) -> bool:
    return storage is not None and not isinstance(storage, FolderStorage)


def _jvm_flags(input_bytes: int) -> str:
    collector = "-XX:+UseSerialGC" if input_bytes < LARGE_INPUT_BYTES else "-XX:+UseParallelGC"
    compiler = QUICK_COMPILER if input_bytes < LARGE_INPUT_BYTES else OPTIMISING_COMPILER
    # Touching a fresh heap page by page is a tenth of a short run. Only Linux's JVM knows the flag.
    pages = "-XX:+UseTransparentHugePages" if sys.platform == "linux" else ""
    return f"{JVM_FLAGS} {collector} {compiler} {pages}"


def _launch(settings: Settings, storage: Storage | None, input_bytes: int) -> SparkContext:
    java = find_java()
    master = settings.spark.master if storage else "local[*]"
    jars = [str(jar) for jar in lake_jars(settings, s3=_is_on_s3(storage))] if storage else []
    own_jars = [str(s3_access.own_jar())] if _is_on_s3(storage) else []
    logging_conf = Path(str(resources.files("acklake.lake.spark") / "log4j2.properties")).as_uri()
    flags = f"{_jvm_flags(input_bytes)} -Dlog4j2.configurationFile={logging_conf}"
    if settings.spark.class_cache:
        flags += " " + class_cache_flag(settings.cache, java, jars + own_jars)
    conf = BASE_CONF | {
        "spark.master": master,
        "spark.driver.memory": settings.spark.memory,
        "spark.driver.extraJavaOptions": flags,
    }
    if master.startswith("local"):
        conf |= LOCAL_CONF
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ["PYSPARK_PYTHON"] = sys.executable  # one that is set already is meant for some other Spark
    if python := settings.spark.conf.get("spark.pyspark.python"):  # only spark-submit would read it
        os.environ["PYSPARK_PYTHON"] = python
    if jars:
        conf |= DELTA_CONF
        if not master.startswith("local"):
            conf |= CLUSTER_CONF | {"spark.jars": ",".join(jars)}
    conf |= settings.spark.conf
    if jars:
        # On the class path they are read where they lie; spark.jars copies them, which only executors need.
        conf[CLASS_PATH] = os.pathsep.join(filter(None, [conf.get(CLASS_PATH), *jars, *own_jars]))
    spark_conf = SparkConf(loadDefaults=False).setAll(list(conf.items()))
    if own_jars:
        s3_access.configure(spark_conf, is_local=re.fullmatch(r"local(\[.*\])?", conf["spark.master"]) is not None)
    # The JVM greets on both streams, and standard output belongs to the command's result.
    output = 2 if os.environ.get("ACKLAKE_JVM_LOG") else subprocess.DEVNULL
    try:
        gateway = launch_gateway(spark_conf, popen_kwargs={"stdout": output, "stderr": output})  # type: ignore[no-untyped-call]
    except PySparkRuntimeError:
        raise AcklakeError(
            "Spark's JVM exited at start-up. Check spark.memory and spark.conf; ACKLAKE_JVM_LOG=warn shows its log."
        ) from None
    # Writing the class archive takes ten seconds, once, and nobody needs to wait for it.
    if WRITES_ARCHIVE not in flags:
        atexit.register(_end, gateway)
    context = _connect(spark_conf, gateway)
    # Once executors have run Python, this server would print a traceback as the JVM hangs up.
    atexit.register(setattr, context._accumulatorServer, "handle_error", lambda *_: None)
    return context


def _connect(conf: SparkConf, gateway: Any = None) -> SparkContext:
    try:
        return SparkContext(conf=conf, gateway=gateway)
    except (PySparkException, Py4JError):
        log.debug("Spark did not start", exc_info=True)
        raise AcklakeError(
            f"Spark did not start on {conf.get('spark.master')}. Check spark.master and spark.conf; "
            "`acklake --verbose ...` shows more."
        ) from None


def _end(gateway: Any) -> None:
    """The JVM exits when its input closes."""
    gateway.shutdown()
    gateway.proc.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        gateway.proc.wait(10)
