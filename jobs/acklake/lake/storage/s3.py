"""A lake on S3 or any service that speaks its API. boto3 finds the credentials for Spark and deltalake too."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import S3UploadFailedError
from botocore.config import Config
from botocore.credentials import ReadOnlyCredentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from pydantic import SecretStr

from acklake.errors import AcklakeError
from acklake.lake.storage.base import CHUNK_BYTES, Entry, Storage
from acklake.settings import S3

LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


class S3Storage(Storage):
    def __init__(self, location: str, settings: S3, setting: str = "--lake") -> None:
        """`setting` is what messages tell the user to correct."""
        self._setting = setting
        self.bucket, _, prefix = location.partition("://")[2].partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.location = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        config = Config(connect_timeout=5, read_timeout=60, retries={"mode": "standard", "max_attempts": 3})
        try:
            self._session = boto3.Session(
                aws_access_key_id=settings.access_key_id,
                aws_secret_access_key=_revealed(settings.secret_access_key),
                aws_session_token=_revealed(settings.session_token),
                region_name=settings.region,
            )
            self._client = self._session.client("s3", endpoint_url=settings.endpoint, config=config)
        except (ValueError, BotoCoreError) as error:
            raise AcklakeError(f"Cannot set up S3: {error}. Check s3.endpoint and the AWS_* variables.") from None
        self._endpoint = self._client.meta.endpoint_url
        self._is_aws = self._endpoint.endswith((".amazonaws.com", ".amazonaws.com.cn"))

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
        }
        if not self._is_aws:
            options |= {"aws_endpoint_url": self._endpoint, "aws_allow_http": "true"}
        return {name: value for name, value in options.items() if value}

    def hadoop_options(self) -> dict[str, str]:
        login = self._login()
        provider = "TemporaryAWSCredentialsProvider" if login.token else "SimpleAWSCredentialsProvider"
        options = {
            "aws.credentials.provider": f"org.apache.hadoop.fs.s3a.{provider}",
            "access.key": login.access_key,
            "secret.key": login.secret_key,
            "session.token": login.token,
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
        if not self._is_aws:
            options |= {"endpoint": self._endpoint, "path.style.access": "true"}
        return {f"fs.s3a.bucket.{self.bucket}.{name}": value for name, value in options.items() if value}

    def _get(self, key: str) -> Any:
        try:
            return self._client.get_object(Bucket=self.bucket, Key=self.prefix + key)
        except self._client.exceptions.NoSuchKey:
            raise KeyError(key) from None

    def _region(self) -> str:
        region = self._session.region_name
        if not region and self._is_aws:
            with self._explained():
                region = self._client.head_bucket(Bucket=self.bucket).get("BucketRegion", "")
        return region or "us-east-1"

    def _login(self) -> ReadOnlyCredentials:
        with self._explained():
            credentials = self._session.get_credentials()
            if credentials is None:
                raise NoCredentialsError
            return credentials.get_frozen_credentials()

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
        except (BotoCoreError, S3UploadFailedError) as error:
            cause = " ".join(str(error).split())
            raise AcklakeError(
                f"Cannot use {self.location}: {cause}. Check {self._setting}, the S3 endpoint and the network."
            ) from None


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
