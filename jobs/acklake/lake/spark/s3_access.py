"""How Spark reaches S3: through our own small jar, built from `jvm/`, with the login and the CA that boto3 has."""

import atexit
import logging
import os
import threading
from contextlib import ExitStack
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext

from acklake.errors import AcklakeError
from acklake.lake.storage.base import Storage

log = logging.getLogger(__name__)

JAR_NAME = "acklake-s3.jar"
# boto3 renews a login a quarter of an hour before it expires.
RENEW_EVERY_S = 10.0
# Spark copies these variables into the configuration that goes to the executors with every query.
COPIED = {
    "AWS_ACCESS_KEY_ID": ("fs.s3a.access.key", "fs.s3.awsAccessKeyId", "fs.s3n.awsAccessKeyId"),
    "AWS_SECRET_ACCESS_KEY": ("fs.s3a.secret.key", "fs.s3.awsSecretAccessKey", "fs.s3n.awsSecretAccessKey"),
    "AWS_SESSION_TOKEN": ("fs.s3a.session.token",),
}

_renewals: list[threading.Event] = []  # setting one ends its thread


@cache
def own_jar() -> Path:
    """A file, even if acklake was imported from an archive."""
    copies = ExitStack()
    atexit.register(copies.close)
    return copies.enter_context(resources.as_file(resources.files("acklake.lake.spark") / JAR_NAME))


def configure(conf: SparkConf, *, is_local: bool) -> None:
    """What must be set before the context starts. The user's own plugins and jars stay."""
    conf.setIfMissing("spark.delta.logStore.s3a.impl", "acklake.ConditionalLogStore")
    if not is_local:
        for name, ours in {"spark.plugins": "acklake.DriverValues", "spark.jars": own_jar().as_uri()}.items():
            conf.set(name, ",".join(filter(None, [conf.get(name), ours])))


def load_into(jvm: Any) -> None:
    """For a JVM that spark-submit started without the jar."""
    jvm.Thread.currentThread().getContextClassLoader().addURL(jvm.java.io.File(str(own_jar())).toURI().toURL())


def share_login(context: SparkContext, storage: Storage) -> None:
    """Give the JVM the storage's login, now and whenever boto3 renews it. Executors ask the driver for it."""
    values = storage.spark_secrets()
    if not values:
        return
    bridge = logging.getLogger("py4j")  # at DEBUG it logs every call with its arguments
    bridge.setLevel(max(bridge.getEffectiveLevel(), logging.INFO))
    hadoop = context._jsc.hadoopConfiguration()
    for variable, names in COPIED.items():
        for name in names:
            if hadoop.get(name) == os.environ.get(variable):
                hadoop.unset(name)
    assert context._jvm
    driver = context._jvm.acklake.DriverValues
    for name, value in values.items():
        driver.set(name, value)
    while _renewals:
        _renewals.pop().set()
    _renewals.append(done := threading.Event())
    atexit.register(done.set)
    threading.Thread(target=_renew, args=(driver, storage, values, done), daemon=True).start()


def _renew(driver: Any, storage: Storage, values: dict[str, str], done: threading.Event) -> None:
    while not done.wait(RENEW_EVERY_S):
        try:
            for name, value in storage.spark_secrets().items() - values.items():
                driver.set(name, value)
                values[name] = value
        except AcklakeError as error:  # the old login may outlast the trouble
            log.warning("Spark's login could not be renewed. %s", error)
        except Py4JError:
            return  # the JVM has ended
