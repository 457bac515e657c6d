"""A real S3 server: SeaweedFS on loopback."""

import json
import os
import uuid

import boto3
from botocore.config import Config

from tests.support.processes import ROOT, find_tool, free_port, kill, spawn, wait_for

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
LIMITED_KEYS = {"AWS_ACCESS_KEY_ID": "limited", "AWS_SECRET_ACCESS_KEY": "limited-secret"}
RENEWED_KEYS = {"AWS_ACCESS_KEY_ID": "renewed", "AWS_SECRET_ACCESS_KEY": "renewed-secret"}
LIMITED_LAKE = "s3://limited/lake"


class S3Server:
    """KEYS may do anything. The other keys may do what `apply_policy` lets them."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
        self.grpc_ports = {name: free_port() for name in self.ports}
        self.endpoint = f"http://127.0.0.1:{self.ports['s3']}"
        config = Config(retries={"max_attempts": 0}, read_timeout=20)
        login = {name.lower(): value for name, value in KEYS.items()}
        self.client = boto3.client("s3", "us-east-1", endpoint_url=self.endpoint, config=config, **login)
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        weed = find_tool("weed", "make servers")
        self.folder.mkdir(exist_ok=True)
        command = [weed, "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += ["-master.peers=none", "-master.telemetry=false", "-s3.port.iceberg=0"]
        command += ["-master.volumeSizeLimitMB=64", "-volume.max=500", "-volume.preStopSeconds=0"]
        command += [f"-s3.config={self._write_identities()}"]
        command += [f"-{name}.port={port}" for name, port in self.ports.items()]
        command += [f"-{name}.port.grpc={port}" for name, port in self.grpc_ports.items()]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.process = spawn(command, self.folder / "weed.log", env=environment, cwd=self.folder)
        wait_for(self._accepts_writes, "SeaweedFS")

    def stop(self):
        if self.process:
            kill(self.process)

    def new_lake(self):
        return f"s3://lakes/{uuid.uuid4().hex[:8]}"

    def new_bucket(self):
        """A JVM keeps the endpoint with which it first met a bucket, so another endpoint needs another bucket."""
        bucket = f"bucket-{uuid.uuid4().hex[:8]}"
        self.client.create_bucket(Bucket=bucket)
        return bucket

    def apply_policy(self, bucket="limited", users=("limited",)):
        """infra/s3-policy.json, as the bucket's policy since SeaweedFS attaches none to the users of its configuration.

        It has no KMS either, so that statement is left out.
        """
        text = (ROOT / "infra" / "s3-policy.json").read_text()
        policy = json.loads(text.replace("BUCKET", bucket).replace("PREFIX", "lake"))
        policy["Statement"] = [
            statement | {"Principal": f"arn:aws:iam::*:user/{user}"}
            for statement in policy["Statement"]
            for user in users
            if statement["Resource"] != ["KMS_KEY_ARN"]
        ]
        if bucket not in [each["Name"] for each in self.client.list_buckets()["Buckets"]]:
            self.client.create_bucket(Bucket=bucket)
        self.client.put_bucket_policy(Bucket=bucket, Policy=json.dumps(policy))

    def _write_identities(self):
        def identity(keys, **rights):
            key, secret = keys.values()
            return {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], **rights}

        identities = [identity(KEYS, actions=["Admin"]), identity(LIMITED_KEYS), identity(RENEWED_KEYS)]
        file = self.folder / "identities.json"
        file.write_text(json.dumps({"identities": identities}))
        return file

    def _accepts_writes(self):
        if not self.client.list_buckets()["Buckets"]:
            self.client.create_bucket(Bucket="lakes")
        return self.client.put_object(Bucket="lakes", Key="ready", Body=b"ready")
