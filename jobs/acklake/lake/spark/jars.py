"""The jars that Spark needs for Delta and S3, fetched once into a cache."""

import hashlib
import logging
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock
from pyspark.find_spark_home import _find_spark_home

from acklake.errors import AcklakeError
from acklake.lake.spark.java import find_java
from acklake.settings import Settings

log = logging.getLogger(__name__)

FETCH_TIMEOUT_S = 3600

# Maven coordinates and SHA-256 sums. They move together with pyspark's version and the Hadoop inside it.
DELTA_JARS = {
    "io.delta:delta-spark_4.2_2.13:4.4.1": "2b1d2cd411bf0bbced64b96fe621f8ffce7bb6e394c8064ab783fc6edce449be",
    "io.delta:delta-storage:4.4.1": "f585818d646cb3625b305270ec24f3e6f0b6ea63ed9bac1ae8f340f8faaeae8f",
    "io.delta:delta-kernel-api:4.4.1": "19c93b5e6740bb3001d3deca0b8c3fa5470197c520ffa36ffa58df98e91ae459",
    "io.delta:delta-kernel-defaults:4.4.1": "329995bbc9b2e5d74a9a7c9e968574c1e438bbb183aaf1b2c629a87ce8558fe2",
}
S3_JARS = {
    "org.apache.hadoop:hadoop-aws:3.5.0": "66bd9eefb938b1a1657487324b63c13df2d8b17164a1dd24e0ef37b905bc5baa",
    "software.amazon.awssdk:bundle:2.35.4": "db4b55f24ad1b4e70f17eb1717a4de76a8dadc5a27d764be7c44ff67b2c1c677",
    "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1": (
        "4959a9747cbb479c73c3ffbcd479bee5b014f8b2880994585a8693fb9d24675e"
    ),
}


def lake_jars(settings: Settings, *, s3: bool) -> list[Path]:
    """The jars for a lake. With `spark.jars` set they come from that folder, and nothing is fetched."""
    wanted = DELTA_JARS | S3_JARS if s3 else DELTA_JARS
    if settings.spark.jars is None:
        return [cached_jar(settings.cache / "jars", coordinate, sha256) for coordinate, sha256 in wanted.items()]
    jars = [settings.spark.jars.expanduser().resolve() / _file_name(coordinate) for coordinate in wanted]
    if missing := [jar.name for jar in jars if not jar.is_file()]:
        raise AcklakeError(f"{settings.spark.jars} lacks {', '.join(missing)}. Put them there, or unset spark.jars.")
    return jars


def verified_jars(settings: Settings, *, s3: bool) -> list[Path]:
    """`lake_jars`, with the checksums compared again."""
    jars = lake_jars(settings, s3=s3)
    sums = {_file_name(coordinate): sha256 for coordinate, sha256 in (DELTA_JARS | S3_JARS).items()}
    if damaged := [jar for jar in jars if _sha256(jar) != sums[jar.name]]:
        fix = "Replace it" if settings.spark.jars else "Delete it, and it is fetched again"
        raise AcklakeError(f"{damaged[0]} fails its SHA-256 checksum. {fix}.")
    return jars


def _sha256(jar: Path) -> str:
    with jar.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _file_name(coordinate: str) -> str:
    _, artifact, version = coordinate.split(":")
    return f"{artifact}-{version}.jar"


def cached_jar(folder: Path, coordinate: str, sha256: str) -> Path:
    jar = folder.expanduser().resolve() / _file_name(coordinate)
    if jar.is_file():
        return jar
    try:
        with FileLock(jar.with_suffix(".lock")):
            if not jar.is_file():
                _fetch(coordinate, jar, sha256)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AcklakeError(
            f"Cannot fetch {coordinate} into {jar.parent}: {error}. Check the network, "
            "or set spark.jars (ACKLAKE_SPARK_JARS) to a folder that holds the jars."
        ) from None
    return jar


def _fetch(coordinate: str, jar: Path, sha256: str) -> None:
    """Uses the Ivy inside Spark, as `--packages` would, but takes only the one jar and only once."""
    log.info("Fetching %s (once)", jar.name)
    ivy = next(Path(_find_spark_home(), "jars").glob("ivy-*.jar"))
    with tempfile.TemporaryDirectory(dir=jar.parent) as scratch:
        command = [find_java(), f"-Divy.home={scratch}", "-jar", str(ivy), "-dependency", *coordinate.split(":")]
        command += ["-notransitive", "-confs", "master", "-error"]
        subprocess.run(command, cwd=scratch, capture_output=True, timeout=FETCH_TIMEOUT_S, check=False)
        fetched = next(Path(scratch).rglob(jar.name), None)
        if fetched is None:
            raise OSError("Maven Central did not deliver it")
        if _sha256(fetched) != sha256:
            raise OSError("its SHA-256 sum is not the expected one")
        fetched.replace(jar)
