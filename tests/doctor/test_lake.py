"""`doctor` finds what boto3 alone would not. tests/lake/test_spark_on_s3.py has the checks that pass."""

import pytest

from acklake.doctor.lake import lake_checks, try_java
from acklake.errors import AcklakeError
from acklake.lake.storage.s3 import S3Storage
from acklake.settings import load_settings
from tests.support.lakes import storage_of


def test_only_run_needs_java(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(AcklakeError, match=r"Install Java.* Only `run`"):
        try_java()


def test_a_lake_that_only_deltalake_cannot_read(on_s3, monkeypatch):
    options = S3Storage.delta_options
    monkeypatch.setattr(S3Storage, "delta_options", lambda self: options(self) | {"aws_secret_access_key": "wrong"})
    with pytest.raises(AcklakeError, match=r"deltalake cannot read a new table .*403"):
        lake_checks(load_settings(lake=on_s3))["deltalake"]()
    assert storage_of(on_s3).keys("") == []


def test_a_lake_that_only_spark_cannot_write(spark, on_s3, s3, monkeypatch):
    bucket = s3.new_bucket()
    monkeypatch.setattr(S3Storage, "spark_secrets", lambda _: {f"login for {bucket}": "dummy\nwrong\n"})
    with pytest.raises(AcklakeError, match=r"Spark could not write to s3://.*403.*Check the policy"):
        lake_checks(load_settings(lake=f"s3://{bucket}/lake"))["spark lake"]()
