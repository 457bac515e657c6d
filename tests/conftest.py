import os
import tarfile
from contextlib import chdir

import pytest
from hypothesis import settings as hypothesis_settings

from acklake.doctor.lake import NEEDS
from acklake.errors import AcklakeError
from acklake.lake.spark.java import find_java
from acklake.settings import Settings
from tests.support.command import run_command
from tests.support.processes import ROOT
from tests.support.s3_server import S3Server

pytest_plugins = ["tests.support.lakes", "tests.support.channels"]

# Nothing of the developer's own set-up may reach a test.
for name in list(os.environ):
    if name.startswith(("ACKLAKE_", "AWS_", "NATS_")) and name not in ("ACKLAKE_CACHE", "ACKLAKE_SPARK_JARS"):
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    XDG_CONFIG_HOME=str(ROOT / ".tools" / "no-config"),
)
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if {"s3", "mailpit"} & set(item.fixturenames):
            item.add_marker(pytest.mark.servers)


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time of day, and every worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip under CI. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _doctor_starts_no_jvm(request, monkeypatch):
    """Outside Spark's tests it would be slow, and would leave a JVM without the S3 jars for them to share."""
    if "spark" not in request.fixturenames:
        monkeypatch.setitem(NEEDS, "spark session", {"the spark fixture"})


@pytest.fixture(scope="session")
def spark():
    """The one JVM, with the Delta and S3 jars. Steps that run in this process find and share it."""
    from acklake.lake.spark.session import start_spark
    from acklake.lake.storage.location import open_storage

    try:
        find_java()
    except AcklakeError as error:
        pytest.skip(str(error))
    settings = Settings(lake="s3://never-opened", s3={"endpoint": "http://127.0.0.1:1"})
    session = start_spark(settings, open_storage(settings))
    yield session
    session.stop()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


def unpacked(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(ROOT / "tests" / "data" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Recordings of real servers: a folder per case, with a folder per round and `truth.json`."""
    return unpacked("snapshots", tmp_path_factory)


@pytest.fixture(scope="session")
def live(tmp_path_factory):
    """As `corpus`, with publishers and consumers that never stop, and each server's log in `logs/`."""
    return unpacked("live", tmp_path_factory)


@pytest.fixture(scope="session")
def acklake(spark):
    """Runs a command line in this process, on the shared JVM."""
    return run_command


@pytest.fixture(scope="session")
def demo_lake(acklake, tmp_path_factory):
    """The lake that `acklake demo` makes. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("demo")
    with chdir(folder):
        acklake("demo")
    return folder / "acklake-demo" / "lake"
