"""A whole deployment on loopback, for `make stack`. Its servers are those of the tests, and its data is thrown away."""

import json
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nats.errors
import pytest

from tests.support.airflow import Airflow
from tests.support.mailpit import Mailpit
from tests.support.nats_cluster import APP_LOGIN, SYS_LOGIN, NatsCluster
from tests.support.s3_server import KEYS, S3Server

LAKE = "s3://lakes/stack"
SETTINGS = """\
lake = "{lake}"

[s3]
endpoint = "{s3}"

[clusters.local]
urls = {urls}

[connections]
s3 = "seaweedfs"
clusters.local = "nats_system"

[sweep]
sources = ["{runs}"]

[mail]
host = "127.0.0.1"
port = {smtp}
security = "none"
to = ["sre@example.com"]
"""


@dataclass(frozen=True)
class Stack:
    config: Path
    runs: Path  # the folder that is swept for fault-test runs
    nats: NatsCluster
    s3: S3Server
    mail: Mailpit
    airflow: Airflow

    def start_dags(self) -> None:
        for dag in set(self.airflow.dags()) - {"acklake_drills"}:
            self.airflow.switch(dag, on=True)


@contextmanager
def running_stack(folder: Path, cluster: NatsCluster, more_settings: str = "") -> Iterator[Stack]:
    """The DAGs are paused. They get the logins to S3 and NATS from Airflow connections alone."""
    config, runs = folder / "acklake.toml", folder / "fault-tests"
    runs.mkdir(parents=True)
    with ExitStack() as servers:
        s3 = servers.enter_context(S3Server(folder / "s3"))
        mail = servers.enter_context(Mailpit(folder / "mail"))
        urls = json.dumps(cluster.client_urls)
        text = SETTINGS.format(lake=LAKE, s3=s3.endpoint, urls=urls, runs=runs, smtp=mail.smtp_port)
        config.write_text(text + more_settings)
        environment = {
            "ACKLAKE_CONFIG": str(config),
            "AIRFLOW_CONN_SEAWEEDFS": _connection(*KEYS.values()),
            "AIRFLOW_CONN_NATS_SYSTEM": _connection(*SYS_LOGIN.values()),
        }
        yield Stack(config, runs, cluster, s3, mail, servers.enter_context(Airflow(folder / "airflow", environment)))


def _connection(login: str, password: str) -> str:
    return json.dumps({"conn_type": "generic", "login": login, "password": password})


def _describe(stack: Stack) -> str:
    keys = " ".join(f"{name}={value}" for name, value in KEYS.items())
    return f"""
Airflow      {stack.airflow.url}
Mail         {stack.mail.url}
S3           {stack.s3.endpoint}
NATS         {" ".join(stack.nats.client_urls)} (user {APP_LOGIN["user"]}, password {APP_LOGIN["password"]})
Monitoring   {" ".join(stack.nats.monitoring_urls)}
Fault tests  copy Jepsen runs into {stack.runs}

The DAG acklake_watch looks at the cluster every second. The first verdict takes a minute or two. In another shell:
  export ACKLAKE_CONFIG={stack.config} {keys}
  export NATS_USER={SYS_LOGIN["user"]} NATS_PASSWORD={SYS_LOGIN["password"]}
  .venv/bin/acklake status

Ctrl-C stops every server and deletes the data."""


def main() -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, _stop)
    print("Starting NATS, SeaweedFS, Mailpit and Airflow (about a minute)", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="acklake-stack-") as folder,
        NatsCluster(Path(folder, "nats")) as cluster,
        running_stack(Path(folder), cluster) as stack,
    ):
        stack.nats.create_stream("ORDERS", max_msgs=100_000)
        stack.start_dags()
        print(_describe(stack), flush=True)
        while True:
            with suppress(nats.errors.Error, OSError):  # someone may be stopping servers on purpose
                stack.nats.publish("orders.new", 20)
            time.sleep(2)


def _stop(*_: object) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)  # a second Ctrl-C must not leave servers behind
    sys.exit(0)


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as missing_server:
        sys.exit(str(missing_server))
