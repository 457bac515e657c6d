"""What one drill is to do."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from acklake.errors import AcklakeError
from acklake.text.quantities import parse_duration, release

DEFAULT_SYNC = "default"
SHORTEST_SYNC_NS = 10**8


@dataclass(frozen=True)
class Binary:
    path: Path
    version: str

    @property
    def has_sync_setting(self) -> bool:
        return release(self.version) >= release("2.10.0")


@dataclass(frozen=True)
class Plan:
    scenario: str
    binary: Binary
    sync_interval: str  # DEFAULT_SYNC, "always" or a duration
    nodes: int
    seed: int
    duration_s: float  # of writing before the fault

    @property
    def sync_in_force(self) -> str:
        if self.sync_interval != DEFAULT_SYNC:
            return self.sync_interval
        return "2m" if self.binary.has_sync_setting else "1m"

    def __str__(self) -> str:
        return f"{self.scenario} on {self.binary.version} with sync {self.sync_in_force}"


def find_binary(name: str) -> Binary:
    """A path, or a name on PATH."""
    if "://" in name:
        raise AcklakeError("A drill starts servers of its own, and takes no address. Give --server a nats-server file.")
    found = shutil.which(Path(name).expanduser() if name.startswith("~") else name) or shutil.which(f"./{name}")
    if not found:
        raise AcklakeError(f"There is no program {name}. Install nats-server, or give its path with --server.")
    try:
        said = subprocess.run([found, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        said = b""
    version = re.match(rb"nats-server: v(\d+\.\d+\.\d+[\w.+-]*)", said)
    if not version:
        raise AcklakeError(f"{name} does not answer --version as nats-server does. Give --server a nats-server file.")
    return Binary(Path(found).absolute(), version[1].decode())


def check_sync_interval(interval: str, binary: Binary) -> None:
    if interval == DEFAULT_SYNC:
        return
    is_go_duration = re.fullmatch(r"(\d{1,6}(\.\d+)?(ms|s|m|h))+", interval)
    if interval != "always" and not (is_go_duration and (parse_duration(interval) or 0) >= SHORTEST_SYNC_NS):
        raise AcklakeError(
            f"--sync-interval {interval} cannot be used. Give `default`, `always`, or 100ms or more, such as `10s`."
        )
    if not binary.has_sync_setting:
        raise AcklakeError(f"nats-server {binary.version} has no sync setting. Leave out --sync-interval.")
