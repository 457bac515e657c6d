"""What Spark and deltalake are told of boto3's way to a bucket. Nothing here sends a request."""

from pathlib import Path

import pytest
import trustme

from acklake.errors import AcklakeError
from tests.support.lakes import storage_of

PRIVATE_LINK = "https://bucket.vpce-0a1b-c2d3.s3.us-east-1.vpce.amazonaws.com"
FIPS = "https://s3-fips.us-east-1.amazonaws.com"
FIPS_BUCKET = "https://acks.s3-fips.us-east-1.amazonaws.com"
OWN = "https://s3.example:9000"


@pytest.mark.parametrize(
    ("variables", "for_spark", "for_deltalake"),
    [
        ({}, None, None),
        ({"AWS_DEFAULT_REGION": "us-gov-west-1"}, None, None),
        ({"ACKLAKE_S3_ENDPOINT": PRIVATE_LINK}, PRIVATE_LINK, PRIVATE_LINK),
        ({"AWS_ENDPOINT_URL": PRIVATE_LINK}, PRIVATE_LINK, PRIVATE_LINK),
        ({"AWS_ENDPOINT_URL_S3": f"{OWN}/"}, OWN, OWN),
        ({"ACKLAKE_S3_ENDPOINT": FIPS}, FIPS, FIPS_BUCKET),
        ({"AWS_USE_FIPS_ENDPOINT": "true"}, FIPS, FIPS_BUCKET),
    ],
)
def test_any_endpoint_but_the_regions_usual_one_is_passed_on(variables, for_spark, for_deltalake, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    storage = storage_of("s3://acks/lake")
    hadoop = storage.hadoop_options()

    assert hadoop.get("fs.s3a.bucket.acks.endpoint") == for_spark
    assert storage.delta_options().get("aws_endpoint_url") == for_deltalake
    assert hadoop.get("fs.s3a.bucket.acks.path.style.access") == (for_spark and str(for_spark != FIPS).lower())


def test_a_profiles_endpoint_addressing_and_ca_are_passed_on_without_the_private_key(monkeypatch):
    authority = trustme.CA()
    Path("ca.pem").write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    Path("config").write_text(
        f"[default]\nendpoint_url = {OWN}\nca_bundle = ca.pem\ns3 =\n  addressing_style = virtual"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    storage = storage_of("s3://acks/lake")

    options = storage.delta_options()
    assert (options["aws_endpoint_url"], options["certificate_path"]) == ("https://acks.s3.example:9000", "ca.pem")
    assert storage.spark_secrets()["CA for acks"] == authority.cert_pem.bytes().decode().strip()
    Path("ca.pem").unlink()
    with pytest.raises(AcklakeError, match=r"Cannot read the CA bundle ca\.pem"):
        storage.spark_secrets()
