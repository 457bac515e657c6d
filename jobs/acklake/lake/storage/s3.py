"""A lake on S3 or any service that speaks its API. Spark and deltalake get boto3's login, endpoint and CA."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from boto3.exceptions import S3UploadFailedError
from botocore.config import Config
from botocore.credentials import ReadOnlyCredentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, SSLError
from pydantic import SecretStr

from acklake.errors import AcklakeError
from acklake.lake.storage.base import CHUNK_BYTES, Entry, Storage
from acklake.settings import S3

LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}
# Each client works these out from the bucket's region.
USUAL_ENDPOINT = re.compile(r"https://s3(\.[a-z]{2}(-[a-z]+)+-\d+)?\.amazonaws\.com(\.cn)?")
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class S3Storage(Storage):
    def __init__(self, location: str, settings: S3, setting: str = "--lake", *, is_patient: bool = True) -> None:
        """`setting` is what messages tell the user to correct."""
        self._setting = setting
        self.bucket, _, prefix = location.partition("://")[2].partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.location = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        read_s, retries = (60, 3) if is_patient else (10, 1)
        config = Config(connect_timeout=5, read_timeout=read_s, retries={"mode": "standard", "max_attempts": retries})
        try:
            core = botocore.session.Session()
            self._session = boto3.Session(
                aws_access_key_id=settings.access_key_id,
                aws_secret_access_key=_revealed(settings.secret_access_key),
                aws_session_token=_revealed(settings.session_token),
                region_name=settings.region,
                profile_name=settings.profile,
                botocore_session=core,
            )
            ca = settings.ca_bundle or core.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
            options: dict[str, Any] = {"endpoint_url": settings.endpoint, "verify": ca or None}
            self._client = self._session.client("s3", config=config, **options)
            self._endpoint = self._client.meta.endpoint_url.rstrip("/")
            if "//s3-fips." in self._endpoint:  # these take a bucket only in the host's name
                config = config.merge(Config(s3={"addressing_style": "virtual"}))
                self._client = self._session.client("s3", config=config, **options)
        except (ValueError, BotoCoreError) as error:
            raise AcklakeError(f"Cannot set up S3: {error}. Check the s3 settings and the AWS_* variables.") from None
        self._ca: str | None = ca if self._endpoint.startswith("https:") else None
        self._is_explicit = bool(settings.endpoint) or not USUAL_ENDPOINT.fullmatch(self._endpoint)
        self._is_virtual = (getattr(self._client.meta.config, "s3", None) or {}).get("addressing_style") == "virtual"

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._explained():
            yield from self._get(key)["Body"].iter_chunks(CHUNK_BYTES)

    def write(self, key: str, content: bytes | Path) -> None:
        with self._explained():
            if isinstance(content, Path):
                self._client.upload_file(str(content), self.bucket, self.prefix + key)
            else:
                self._client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content)

    def swap(self, key: str, expected: bytes | None, content: bytes) -> bool:
        with self._explained():
            try:
                condition: dict[str, Any] = {"IfNoneMatch": "*"}
                if expected is not None:
                    current = self._get(key)
                    if current["Body"].read() != expected:
                        return False
                    condition = {"IfMatch": current["ETag"]}
                self._client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content, **condition)
            except KeyError:
                return False
            except ClientError as error:
                if _code(error) not in LOST_RACE:
                    raise
                # A retry fails its condition when the first try was stored and only the reply was lost.
                return self.read(key) == content
            return True

    def entries(self, prefix: str = "") -> list[Entry]:
        with self._explained():
            paginator = self._client.get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=self.bucket, Prefix=self.prefix + (prefix and f"{prefix}/"))
            return sorted(
                Entry(item["Key"].removeprefix(self.prefix), item["Size"], item["LastModified"])
                for page in pages
                for item in page.get("Contents", [])
                if not item["Key"].endswith("/")
            )

    def delete(self, key: str) -> None:
        with self._explained():
            self._client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def spark_path(self, key: str) -> str:
        return f"s3a://{self.bucket}/{self.prefix}{key}"

    def delta_options(self) -> dict[str, str]:
        login = self._login()
        options = {
            "aws_access_key_id": login.access_key,
            "aws_secret_access_key": login.secret_key,
            "aws_session_token": login.token,
            "aws_region": self._region(),
            "certificate_path": self._ca,
        }
        if endpoint := self._explicit_endpoint():
            options |= {
                "aws_endpoint_url": endpoint.replace("//", f"//{self.bucket}." if self._is_virtual else "//", 1),
                "aws_virtual_hosted_style_request": str(self._is_virtual).lower(),
                "aws_allow_http": "true",
            }
        return {name: value for name, value in options.items() if value}

    def hadoop_options(self) -> dict[str, str]:
        options = {
            "aws.credentials.provider": "acklake.DriverLogin",
            "s3.client.factory.impl": self._ca and "acklake.PrivateCaClientFactory",
            # A managed Spark has S3A on its own class path, from where it would not see those two.
            "classloader.isolation": "false",
            "endpoint.region": self._region(),
            "input.stream.type": "classic",
            # Saves two requests per file. Delta looks for a commit's file itself, and data files have random names.
            "performance.flags": "create",
            # Some servers allow a bulk delete only to those who may delete in the whole bucket.
            "multiobjectdelete.enable": "false",
            # The defaults retry a dead endpoint for many minutes, longer than the schedule's period.
            "attempts.maximum": "2",
            "retry.limit": "4",
        }
        if endpoint := self._explicit_endpoint():
            options |= {"endpoint": endpoint, "path.style.access": str(not self._is_virtual).lower()}
        return {f"fs.s3a.bucket.{self.bucket}.{name}": value for name, value in options.items() if value}

    def spark_secrets(self) -> dict[str, str]:
        login = self._login()
        values = {f"login for {self.bucket}": f"{login.access_key}\n{login.secret_key}\n{login.token or ''}"}
        return values | ({f"CA for {self.bucket}": _certificates(self._ca)} if self._ca else {})

    def _get(self, key: str) -> Any:
        try:
            return self._client.get_object(Bucket=self.bucket, Key=self.prefix + key)
        except self._client.exceptions.NoSuchKey:
            raise KeyError(key) from None

    def _explicit_endpoint(self) -> str | None:
        # With use_fips_endpoint and no region or us-east-1, boto3 names a region that has no hosts.
        return self._endpoint.replace(".aws-global.", f".{self._region()}.") if self._is_explicit else None

    def _region(self) -> str:
        region = self._session.region_name
        if not region and (urlsplit(self._endpoint).hostname or "").endswith((".amazonaws.com", ".amazonaws.com.cn")):
            with self._explained():
                region = self._client.head_bucket(Bucket=self.bucket).get("BucketRegion", "")
        return region or "us-east-1"

    def _login(self) -> ReadOnlyCredentials:
        with self._explained():
            credentials = self._session.get_credentials()
            if credentials is None:
                raise NoCredentialsError
            try:
                return credentials.get_frozen_credentials()
            except RuntimeError:  # botocore's word for a source that hands out expired keys
                raise AcklakeError(f"The AWS credentials for {self.location} have expired. Renew them.") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NoCredentialsError:
            raise AcklakeError(
                f"No AWS credentials for {self.location}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_PROFILE."
            ) from None
        except ClientError as error:
            if _code(error) == "NoSuchBucket":
                raise AcklakeError(
                    f"The bucket {self.bucket} does not exist at {self._endpoint}. "
                    f"Create it, or correct {self._setting}."
                ) from None
            if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
                raise AcklakeError(
                    f"S3 at {self._endpoint} failed a request ({_code(error)}). Check the service, and try again."
                ) from None
            raise AcklakeError(
                f"S3 refused a request for {self.location} ({_code(error)}). Check the credentials and their policy."
            ) from None
        except SSLError as error:
            raise AcklakeError(
                f"Cannot use {self.location}: {error}. For a private CA, give its PEM file as AWS_CA_BUNDLE."
            ) from None
        except (BotoCoreError, S3UploadFailedError) as error:
            cause = " ".join(str(error).split())
            raise AcklakeError(
                f"Cannot use {self.location}: {cause}. Check {self._setting}, the S3 endpoint and the network."
            ) from None


def _certificates(bundle: str) -> str:
    """Without any private key that the file holds."""
    try:
        return "\n".join(CERTIFICATE.findall(Path(bundle).read_text("latin-1")))
    except OSError as error:
        raise AcklakeError(f"Cannot read the CA bundle {bundle}: {error.strerror}. Correct its path.") from None


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
