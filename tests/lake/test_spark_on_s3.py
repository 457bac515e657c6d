"""Spark on the real S3 server, behind TLS with a private CA."""

import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pyarrow
import pytest

from acklake.doctor.lake import lake_checks
from acklake.errors import AcklakeError
from acklake.lake.head import read_head
from acklake.lake.lease import Lease, LeaseLost
from acklake.lake.spark import s3_access
from acklake.lake.spark.frames import table_frame
from acklake.lake.spark.session import start_spark
from acklake.lake.spark.transaction import Change, Transaction
from acklake.lake.storage import delta_log
from acklake.settings import load_settings
from jvm.build import build
from tests.support.command import sql
from tests.support.lakes import import_round, storage_of
from tests.support.processes import wait_for
from tests.support.s3_relay import S3Relay
from tests.support.s3_server import LIMITED_KEYS, RENEWED_KEYS

COMMIT = r"^PUT .*/_delta_log/\d+\.json"


@pytest.fixture
def relay(s3, tmp_path, monkeypatch):
    with S3Relay(s3, tmp_path) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(relay.ca_bundle))
        yield relay


def sparks_login(spark, bucket):
    return spark._jvm.acklake.DriverLogin(spark._jvm.java.net.URI(f"s3a://{bucket}"), None).resolveCredentials()


@pytest.mark.spark
def test_the_shipped_jar_is_what_its_source_builds():
    assert s3_access.own_jar().read_bytes() == build(), "Run `python -m jvm.build`."


def test_a_private_ca_that_was_not_given_is_refused_with_the_fix(relay, s3, monkeypatch):
    monkeypatch.delenv("AWS_CA_BUNDLE")
    with pytest.raises(AcklakeError, match="give its PEM file as"):
        storage_of(s3.new_lake()).keys("")


def test_a_writer_that_is_paused_in_its_commit_cannot_overwrite_its_successors(spark, s3, relay):
    lake = f"s3://{s3.new_bucket()}/lake"
    storage = storage_of(lake)
    start_spark(load_settings(), storage)

    def add(source):
        lease = Lease(storage, term_s=0)  # it has always just expired
        assert lease.take() is None
        transaction = Transaction(spark, storage, lease, read_head(storage))
        transaction.write({"rejects": Change(table_frame(spark, "rejects", [{"source": source}]))})
        transaction.commit()
        return transaction.id

    def sources():
        return sorted(row["source"] for row in sql(lake, "FROM rejects"))

    add("first")
    relay.hold = COMMIT
    with ThreadPoolExecutor() as pool:
        try:
            paused = pool.submit(add, "paused")
            assert relay.holding.wait(300)
            # The successor is another process, which shares no lock with the paused one.
            spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
            successor = pool.submit(add, "successor").result(300)
        finally:
            relay.go_on.set()
    assert isinstance(paused.exception(), LeaseLost)
    assert delta_log.commits_after(storage, "rejects", 0)[0].transaction == successor
    assert sources() == ["first", "successor"]

    # Nor is a commit made twice when only its reply was lost.
    add("third")
    relay.lose_reply = COMMIT
    add("fourth")
    assert sources() == ["first", "fourth", "successor", "third"]
    assert [request.status for request in relay.requests].count(412) == 2


def test_the_pipeline_runs_under_the_sample_policy_while_its_login_is_replaced(
    acklake, spark, s3, relay, corpus, monkeypatch
):
    bucket = s3.new_bucket()
    lake = f"s3://{bucket}/lake"

    def issue(keys):
        """So near its end that boto3 asks for it again each time."""
        key, secret = keys.values()
        expiry = (datetime.now(UTC) + timedelta(minutes=14)).isoformat()
        login = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret, "Expiration": expiry}
        Path("next.json").write_text(json.dumps(login))
        Path("next.json").replace("login.json")

    def replace_the_login_and_write(transaction, changes):
        monkeypatch.setattr(Transaction, "write", write)
        assert sparks_login(spark, bucket).accessKeyId() == "limited"
        s3.apply_policy(bucket, ["limited", "renewed"])
        issue(RENEWED_KEYS)
        wait_for(lambda: sparks_login(spark, bucket).accessKeyId() == "renewed", "Spark to have the new login")
        s3.apply_policy(bucket, ["renewed"])
        write(transaction, changes)

    s3.apply_policy(bucket)
    issue(LIMITED_KEYS)
    Path("config").write_text(f"[default]\ncredential_process = cat {Path('login.json').resolve()}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(Path("config").resolve()))
    for name in LIMITED_KEYS:
        monkeypatch.delenv(name)
    # SeaweedFS applies no bucket policy to an upload in chunks, which is how boto3 sends its own checksum.
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    monkeypatch.setenv("ACKLAKE_RETENTION_TABLE_DAYS", "9")
    monkeypatch.setenv("ACKLAKE_RETENTION_VACUUM_HOURS", "0")
    monkeypatch.setattr(s3_access, "RENEW_EVERY_S", 0.5)
    write = Transaction.write
    monkeypatch.setattr(Transaction, "write", replace_the_login_and_write)
    for number, days_ago in ((1, 12), (2, 8)):
        import_round(corpus, lake, number, days_ago)

    try:
        acklake("run", "--lake", lake)
        maintained = acklake("maintain", "--lake", lake, "--format", "json").json
        seen = {subject: check() for subject, check in lake_checks(load_settings(lake=lake)).items()}
    finally:
        assert [request.line for request in relay.requests if request.status == 403] == []

    assert "sequence_regression" in {row["rule"] for row in sql(lake, "FROM incidents")}
    assert maintained["expired_rows"] > 0 < maintained["vacuumed_files"]
    assert f"with pyarrow {pyarrow.__version__}" in seen["spark python"]
    assert "Contents" not in s3.client.list_objects_v2(Bucket=bucket, Prefix="lake/probe-")
    assert {"limited", "renewed"} == {request.head.split("Credential=")[1].split("/")[0] for request in relay.requests}


def test_a_temporary_login_reaches_spark_but_not_its_configuration_or_logs(spark, monkeypatch, caplog):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token-secret")
    with caplog.at_level(logging.DEBUG, "py4j"):
        start_spark(load_settings(), storage_of("s3://temporary/lake"))
        logged = caplog.text

    assert sparks_login(spark, "temporary").sessionToken() == "token-secret"
    hadoop = spark._jsparkSession.sessionState().newHadoopConf().getValByRegex(".*").toString()
    command_line = psutil.Process(spark.sparkContext._gateway.proc.pid).cmdline()
    shown = [hadoop, spark.sparkContext.getConf().getAll(), spark.conf.getAll, logged, command_line]
    assert "acklake.DriverLogin" in hadoop
    assert re.findall(r".{0,80}(?:dummy|token)-secret", repr(shown)) == []
