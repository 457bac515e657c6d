"""Real nats-server processes on loopback, with a system account and an application account."""

import asyncio
import json
import signal
import urllib.request
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import nats
from nats.js.errors import NoStreamResponseError

from tests.support.processes import find_tool, free_port, kill, spawn, wait_for

ACCOUNTS = """
accounts {
  SYS { users: [{user: sys, password: sys-secret}] }
  APP { jetstream: enabled, users: [{user: app, password: app-secret}] }
}
system_account: SYS
"""
APP_LOGIN = {"user": "app", "password": "app-secret"}
SYS_LOGIN = {"user": "sys", "password": "sys-secret"}


class NatsCluster:
    """Servers n1, n2, ... One node makes a standalone server.

    `config` is added to each server's configuration, and `jetstream` to its jetstream block. Both can be changed
    for one node through `self.config[node]` and `self.jetstream[node]`, which count from its next start.
    `login` holds the nats-py options with which `run` connects. `binary` names the program, and so the version;
    `self.binary[node]` changes it for one node.
    """

    def __init__(
        self,
        folder,
        nodes=3,
        *,
        name="lab",
        config="",
        jetstream="",
        accounts=ACCOUNTS,
        login=APP_LOGIN,
        binary="nats-server",
    ):
        self.folder = Path(folder)
        self.name = name
        self.accounts = accounts
        self.login = login
        self.binary = defaultdict(lambda: binary)
        self.nodes = []
        self.ports, self.config, self.jetstream, self._processes = {}, {}, {}, {}
        for _ in range(nodes):
            self.add_node(config, jetstream)

    def __enter__(self):
        try:
            for node in self.nodes:
                self._spawn(node)
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.running:
            self.kill(node)

    def add_node(self, config="", jetstream=""):
        """Make room for one more server and return its name. `start` starts it."""
        node = f"n{len(self.nodes) + 1}"
        self.nodes.append(node)
        self.ports[node] = {use: free_port() for use in ("client", "route", "http")}
        self.config[node], self.jetstream[node] = config, jetstream
        return node

    @property
    def running(self):
        return [node for node in self.nodes if node in self._processes]

    @property
    def monitoring_urls(self):
        return [self.monitoring_url(node) for node in self.nodes]

    @property
    def client_urls(self):
        return [self.client_url(node) for node in self.nodes]

    def monitoring_url(self, node):
        return f"http://127.0.0.1:{self.ports[node]['http']}"

    def client_url(self, node):
        return f"nats://127.0.0.1:{self.ports[node]['client']}"

    def store(self, node):
        """The folder that holds `jetstream/`."""
        return self.folder / node

    def stream_folder(self, node, stream, account="APP"):
        return self.store(node) / "jetstream" / account / "streams" / stream

    def start(self, *nodes, wait=True):
        for node in nodes:
            self._spawn(node)
        if wait:
            self.wait_until_ready()

    def stop(self, node):
        """A clean shutdown."""
        self._processes[node].send_signal(signal.SIGINT)
        try:
            self._processes[node].wait(30)
        finally:
            self.kill(node)

    def kill(self, node):
        kill(self._processes.pop(node))

    @contextmanager
    def paused(self, node):
        """The server keeps its connections, and answers nothing."""
        self._processes[node].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[node].send_signal(signal.SIGCONT)

    def monitor(self, node, endpoint):
        """A monitoring reply, such as that of "jsz?streams=true"."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.monitoring_url(node)}/{endpoint}", timeout=10) as reply:
            return json.load(reply)

    def wait_until_ready(self):
        """Until the running servers are healthy, fully routed, and follow one meta leader that has heard from all."""
        wait_for(lambda: self._exited() or self._is_ready(), f"the NATS servers in {self.folder}")
        for node in self._exited():
            raise RuntimeError(f"{node} exited: {(self.folder / f'{node}.log').read_text()[-1000:]}")

    def wait_until_level(self, stream):
        """Until every running server that holds the stream reports the same state of it."""

        def level():
            states = [detail["state"] for node in self.running for detail in self.stream_details(node, stream)]
            return states and all(state == states[0] for state in states)

        wait_for(level, f"the replicas of {stream} to agree")

    def run(self, action, **login):
        """The result of `await action(connection)`."""

        async def connected():
            urls = [self.client_url(node) for node in self.running]
            connection = await nats.connect(urls, allow_reconnect=False, **(login or self.login))
            try:
                return await action(connection)
            finally:
                await connection.close()

        return asyncio.run(connected())

    def api(self, subject, body=None, **login):
        """The reply to a JetStream API request, such as "STREAM.INFO.ORDERS". An error in it is raised."""
        payload = b"" if body is None else json.dumps(body).encode()
        message = self.run(lambda connection: connection.request(f"$JS.API.{subject}", payload, timeout=10), **login)
        reply = json.loads(message.data)
        if "error" in reply:
            raise RuntimeError(f"{subject}: {reply['error']}")
        return reply

    def create_stream(self, name, **config):
        """A stream on the subjects `name.>` in lower case, with up to three replicas. `config` is the API's."""
        subjects = {} if "mirror" in config else {"subjects": [f"{name.lower()}.>"]}
        config = {"name": name, "num_replicas": min(3, len(self.nodes)), **subjects, **config}
        return wait_for(lambda: self.api(f"STREAM.CREATE.{name}", config), f"stream {name}", 30)

    def create_consumer(self, stream, name, **config):
        request = {"stream_name": stream, "config": {"durable_name": name, "ack_policy": "explicit", **config}}
        return self.api(f"CONSUMER.CREATE.{stream}.{name}", request)

    def publish(self, subject, count=1, size=32):
        """Publish, wait for each acknowledgement, and return the last sequence."""

        async def publish_one(stream, payload):
            # A new leader's subscription takes a moment to reach the other servers. Until then nothing is stored.
            for _ in range(100):
                with suppress(NoStreamResponseError):
                    return await stream.publish(subject, payload)
                await asyncio.sleep(0.1)
            return await stream.publish(subject, payload)

        async def publish_all(connection):
            stream = connection.jetstream(timeout=10)
            return [await publish_one(stream, str(number).encode().ljust(size)) for number in range(count)][-1].seq

        return self.run(publish_all)

    def stream_details(self, node, stream):
        accounts = self.monitor(node, "jsz?streams=true").get("account_details", [])
        return [
            detail for account in accounts for detail in account.get("stream_detail", []) if detail["name"] == stream
        ]

    def _exited(self):
        return [node for node, process in self._processes.items() if process.poll() is not None]

    def _is_ready(self):
        for node in self.running:
            self.monitor(node, "healthz")
        if len(self.nodes) == 1:
            return True
        views = {node: self.monitor(node, "jsz")["meta_cluster"] for node in self.running}
        (leader,) = {view["leader"] for view in views.values()}
        followers = {peer["name"] for peer in views[leader]["replicas"] if peer["current"]}
        return followers >= set(self.running) - {leader} and all(map(self._has_every_route, self.running))

    def _has_every_route(self, node):
        # Servers that dial each other at once can both drop a route as the duplicate, and redial a second later.
        # Meanwhile they are healthy, but the accounts on that route do not reach the other server.
        pool_size = self.monitor(node, "varz")["cluster"].get("pool_size", 0)
        per_peer = pool_size + 1  # the system account has a route of its own
        return self.monitor(node, "routez")["num_routes"] == per_peer * (len(self.running) - 1)

    def _spawn(self, node):
        server = find_tool(self.binary[node], "make servers")
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / f"{node}.conf"
        file.write_text(self._configuration(node))
        self._processes[node] = spawn([server, "-c", file], self.folder / f"{node}.log")

    def _configuration(self, node):
        ports = self.ports[node]
        routes = ", ".join(f"nats://127.0.0.1:{other['route']}" for other in self.ports.values())
        cluster = f"cluster {{ name: {self.name}, listen: 127.0.0.1:{ports['route']}, routes: [{routes}] }}"
        return f"""
            server_name: {node}
            listen: 127.0.0.1:{ports["client"]}
            http: 127.0.0.1:{ports["http"]}
            jetstream {{
              store_dir: "{self.store(node)}"
              {self.jetstream[node]}
            }}
            {cluster if len(self.nodes) > 1 else ""}
            {self.accounts}
            {self.config[node]}
        """
