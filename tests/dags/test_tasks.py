"""The tasks that need no Spark, asked as the DAGs ask them."""

import json
import os
from pathlib import Path

from acklake.lake import raw
from acklake.pipeline.tasks import answer
from tests.support.lakes import storage_of, write_run
from tests.support.processes import free_port


def ask(task, *arguments, cluster=None, **connections):
    request = {"task": task, "arguments": arguments, "cluster": cluster, "connections": connections}
    return json.loads(json.dumps(answer(request)))


def test_captures_and_runs_land_and_a_failure_is_put_in_words():
    Path("acklake.toml").write_text('clusters.prod = {}\nconnections.clusters.prod = "nats"')
    port = free_port()
    nats = dict.fromkeys(["schema", "login", "password", "extra"]) | {"extra_dejson": {}}
    nats |= {"conn_type": "http", "host": "127.0.0.1", "port": port}
    for file in write_run("store").iterdir():
        os.utime(file, (0, 0))  # long since copied

    capture_id = ask("collect", "prod", cluster="prod", nats=nats)["result"]

    assert raw.inbox(storage_of("lake")) == [capture_id]
    assert [ask("sweep", "store"), ask("sweep", "store")] == [{"result": 1}, {"result": 0}]
    assert ask("maintain")["result"]["expired_rows"] == 0
    assert ask("report") == {"result": None}
    assert "There is no folder" in ask("sweep", "missing")["failure"]
