"""A real cluster whose probe has only the permissions in infra/."""

import gzip
import json
import shutil
import time
from collections import namedtuple
from contextlib import contextmanager
from unittest.mock import patch

from nats.aio.client import Client

from acklake.facts.flatten import READINGS_FILE
from acklake.lake.storage.base import FolderStorage
from acklake.model.readings import Reading
from acklake.pipeline.capture import Target, look
from acklake.settings import Cluster, Probe
from tests.support.damage import wait_for_copies
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import ROOT, wait_for

ACCOUNTS = f"""
accounts {{
  SYS {{ users: [{{user: sys, password: sys-secret}}] }}
  OTHER {{ jetstream: enabled, users: [{{user: other, password: other-secret}}] }}
  EMPTY {{ jetstream: enabled, users: [{{user: empty, password: empty-secret}}] }}
  APP {{
    jetstream: enabled
    users: [
      {{user: app, password: app-secret}}
      {{user: mute, password: mute-secret, permissions: {{publish: {{deny: [">"]}}}}}}
      {{user: probe, password: probe-secret
        {(ROOT / "infra" / "nats" / "acklake-probe.conf").read_text()}
      }}
    ]
  }}
}}
system_account: SYS
"""
LOGIN = {"account": "APP", "user": "probe", "password": "probe-secret", "inbox_prefix": "_ACKLAKE"}
# With this limit the server chooses small blocks, each of 376 messages of this size.
SMALL_BLOCKS = {"max_bytes": 127_000, "allow_direct": True}
SIZE, PER_BLOCK = 50, 376
HELD_BY_ALL = {(node, "held") for node in ("n1", "n2", "n3")}


def probed_cluster(folder, nodes=3, **options):
    return NatsCluster(folder / "nats", nodes, accounts=ACCOUNTS, **options)


class Watch:
    """Captures of one cluster under one name, with the probes' progress carried between them."""

    def __init__(self, cluster, name, **probe):
        self.storage = FolderStorage(cluster.folder / f"lake-{name}")
        probes = [Probe(**{"urls": cluster.client_urls, "timeout_s": 20, "max_seconds": 300, **LOGIN, **probe})]
        self.target = Target(name, Cluster(urls=cluster.monitoring_urls, probes=probes))
        self.captures = []

    def capture(self, times=1):
        """Returns the last capture's readings, by stream and source."""
        self.captures += [look(self.storage, self.target) for _ in range(times)]
        lines = gzip.decompress(self.captures[-1].files[READINGS_FILE]).splitlines()
        return {(reading.stream, reading.source): reading for reading in map(Reading.model_validate_json, lines)}


Request = namedtuple("Request", "subject body at")


@contextmanager
def recorded_requests():
    """What the probes send meanwhile. A subscriber would change the traces."""
    requests, publish = [], Client.publish

    async def recording(client, subject, payload=b"", reply="", headers=None):
        if reply.startswith(LOGIN["inbox_prefix"]):
            requests.append(Request(subject, json.loads(payload) if payload[:1] == b"{" else {}, time.monotonic()))
        await publish(client, subject, payload, reply, headers)

    with patch.object(Client, "publish", recording):
        yield requests


def states(reading):
    return {(copy.server, copy.state) for span in reading.spans for copy in span.copies}


@contextmanager
def stopped(cluster, streams, *nodes):
    for node in nodes or cluster.nodes:
        cluster.stop(node)
    yield
    cluster.start(*(nodes or cluster.nodes))
    for stream, copies in streams.items():
        wait_for_copies(cluster, stream, copies)
    wait_for_direct_gets(cluster, streams)


def wait_for_direct_gets(cluster, streams):
    """A follower starts to serve them a moment after it has caught up."""
    for stream in streams:  # an empty one needs no direct get, so the wait would be over at once
        wait_for(lambda stream=stream: cluster.api(f"STREAM.INFO.{stream}")["state"]["messages"], f"{stream} to fill")
    watch = Watch(cluster, "waiting", streams=list(streams), anchors=False, scrub=True)

    def served():
        return all(row.outcome == "read" or "--allow-direct" in row.reason for row in watch.capture().values())

    wait_for(served, "every replica to serve direct gets")


def save_disks(cluster):
    for node in cluster.nodes:
        shutil.copytree(cluster.store(node), cluster.folder / f"saved-{node}")


def restore_disks(cluster):
    """What a power cut does to every node: all that was written since is gone."""
    for node in cluster.nodes:
        shutil.rmtree(cluster.store(node))
        shutil.move(cluster.folder / f"saved-{node}", cluster.store(node))


def block(cluster, node, stream, number):
    return cluster.stream_folder(node, stream) / "msgs" / f"{number}.blk"


def flip_bit(cluster, node, stream, seq, offset=50):
    file = block(cluster, node, stream, (seq - 1) // PER_BLOCK + 1)
    content = bytearray(file.read_bytes())
    content[len(content) // PER_BLOCK * ((seq - 1) % PER_BLOCK) + offset] ^= 1
    file.write_bytes(content)
