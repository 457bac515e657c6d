"""The drill's nats-server processes, their files and their monitoring ports."""

import json
import secrets
import signal
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import aiohttp

from acklake.drill.lab.network import Network
from acklake.drill.lab.ports import HOST, free_port
from acklake.drill.plan import DEFAULT_SYNC, Plan
from acklake.errors import AcklakeError

ACCOUNT = "DRILL"
STREAM = "DRILL"
USER = "drill"
MOST_STORE_BYTES = 64 << 20
MOST_LOG_BYTES = 16 << 20


class Servers:
    """Nodes n1, n2, ... with a name and a password of their own, so that they mix with no other server."""

    def __init__(self, plan: Plan, folder: Path, network: Network, http: aiohttp.ClientSession) -> None:
        self.nodes = [f"n{number}" for number in range(1, plan.nodes + 1)]
        self.name = f"drill-{secrets.token_hex(4)}"
        self.password = secrets.token_hex(16)
        self.route_ports = {node: free_port() for node in self.nodes}
        self._client_ports = {node: free_port() for node in self.nodes}
        self._http_ports = {node: free_port() for node in self.nodes}
        self._plan, self._folder, self._network, self._http = plan, folder, network, http
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def client_url(self, node: str) -> str:
        return f"nats://{HOST}:{self._client_ports[node]}"

    def monitoring_url(self, node: str) -> str:
        return f"http://{HOST}:{self._http_ports[node]}"

    def store(self, node: str) -> Path:
        return self._folder / node

    def stream_folder(self, node: str) -> Path:
        return self.store(node) / "jetstream" / ACCOUNT / "streams" / STREAM

    def meta_folder(self, node: str) -> Path:
        return self.store(node) / "jetstream" / "$SYS" / "_js_" / "_meta_"

    def log(self, node: str) -> Path:
        return self._folder / f"{node}.log"

    def is_running(self, node: str) -> bool:
        return node in self._processes and self._processes[node].poll() is None

    @property
    def running(self) -> list[str]:
        return list(filter(self.is_running, self.nodes))

    def start(self, node: str) -> None:
        config = self._folder / f"{node}.conf"
        config.write_text(self._configuration(node), encoding="utf-8")
        with self.log(node).open("ab") as log:
            # In a session of its own, or Ctrl-C would reach it as one more fault.
            self._processes[node] = subprocess.Popen(
                [self._plan.binary.path, "-c", config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def send(self, nodes: Iterable[str], number: signal.Signals) -> None:
        for node in nodes:
            self._processes[node].send_signal(number)

    def kill(self, nodes: Iterable[str]) -> None:
        """All at once, so that none outlives the others by long enough to notice."""
        doomed = [node for node in nodes if node in self._processes]
        self.send(doomed, signal.SIGKILL)
        for node in doomed:
            self._processes[node].wait()

    def last_words(self, node: str) -> str:
        """Why it exited, without its prefix, its password or this machine's paths."""
        lines = self.log(node).read_text(encoding="utf-8", errors="replace").strip().splitlines() or ["an empty log"]
        line = next((line for line in reversed(lines) if "[FTL]" in line or line.startswith("panic")), lines[-1])
        return line.rpartition("[FTL] ")[2].replace(f"{self._folder}/", "").replace(self.password, "***")[:200]

    def check_logs(self) -> None:
        for node in self._processes:
            if self.log(node).stat().st_size > MOST_LOG_BYTES:
                raise AcklakeError(f"The log of {node} passed {MOST_LOG_BYTES >> 20} MB: {self.last_words(node)}")

    async def is_healthy(self, node: str) -> bool:
        return (await self._get(node, "healthz")).get("status") == "ok"

    async def replica(self, node: str) -> dict[str, Any]:
        """What the node says of its own copy of the stream. Empty if it is silent or has none."""
        accounts = (await self._get(node, "jsz?streams=true")).get("account_details") or []
        return next((stream for account in accounts for stream in account.get("stream_detail") or []), {})

    async def _get(self, node: str, endpoint: str) -> dict[str, Any]:
        if not self.is_running(node):
            return {}
        try:
            async with self._http.get(f"{self.monitoring_url(node)}/{endpoint}") as reply:
                return dict(json.loads(await reply.read()))
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return {}

    def _configuration(self, node: str) -> str:
        relays, sync = self._network.ports, self._plan.sync_interval
        ports = [relays.get((node, peer), port) for peer, port in self.route_ports.items() if peer != node]
        login = f'user: {USER}, password: "{self.password}"'
        routes = ", ".join(f'"nats://{USER}:{self.password}@{HOST}:{port}"' for port in ports)
        sync_setting = "" if sync == DEFAULT_SYNC else f'sync_interval: "{sync}"'
        return f"""
            server_name: {node}
            listen: {HOST}:{self._client_ports[node]}
            http: {HOST}:{self._http_ports[node]}
            jetstream {{
              store_dir: {json.dumps(str(self.store(node)), ensure_ascii=False)}
              max_file_store: {MOST_STORE_BYTES}
              {sync_setting}
            }}
            cluster {{
              name: {self.name}
              listen: {HOST}:{self.route_ports[node]}
              {f"advertise: {self._network.dead_end}" if relays else ""}
              authorization {{ {login} }}
              routes: [{routes}]
            }}
            accounts {{ {ACCOUNT} {{ jetstream: enabled, users: [{{ {login} }}] }} }}
        """
