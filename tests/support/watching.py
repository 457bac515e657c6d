"""`acklake watch` as a process of its own, and the verdict on what it has landed."""

import gzip
import json
import os
import signal
import sys
from pathlib import Path

from acklake.lake.raw import Capture, all_captures, read_manifest
from acklake.lake.storage.base import FolderStorage
from tests.support.judging import judge_landed
from tests.support.processes import kill, spawn, wait_for


class Watch:
    """Entering it waits for the first capture. `settings` is the text of its settings file."""

    def __init__(self, folder, *arguments, settings="", lake=None, machine="here"):
        self.lake = lake or Path(folder) / "lake"
        self.home = Path(folder) / machine
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "acklake.toml").write_text(settings)
        self.log = self.home / "watch.log"
        self._command = [sys.executable, "-m", "acklake", "watch", *arguments, "--lake", self.lake, "--format", "json"]

    def __enter__(self):
        try:
            self.start()
            self.wait_for_captures(1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill(self.process)

    def start(self):
        self.log.unlink(missing_ok=True)
        no_java = {"PATH": str(self.home), "JAVA_HOME": str(self.home)}
        variables = os.environ | no_java | {"ACKLAKE_CACHE": str(self.home / "cache")}
        self.process = spawn(self._command, self.log, cwd=self.home, env=variables)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(90) == 0, self.log.read_text()

    @property
    def landed(self):
        return [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]

    def wait_for_captures(self, count, *, urgent=False):
        def has_enough():
            return sum(each["is_urgent"] or not urgent for each in self.landed) >= count

        wait_for(lambda: has_enough() or self.process.poll() is not None, f"{count} captures in {self.log}")
        assert has_enough(), self.log.read_text()


def settings_for(urls, probe=None, **login):
    def table(heading, fields):
        return f"{heading}\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())

    return table("[clusters.lab]", {"urls": urls, **login}) + (table("[[clusters.lab.probes]]", probe) if probe else "")


def captures_in(lake):
    storage = lake if hasattr(lake, "location") else FolderStorage(Path(lake))
    manifests = sorted((read_manifest(storage, each) for each in all_captures(storage)), key=lambda m: m.captured_at)
    return [
        Capture(
            *(each.kind, each.source, each.cluster, each.captured_at, each.live),
            files={name: storage.read(each.key(name)) for name in each.sha256},
        )
        for each in manifests
    ]


def lines_of(capture, file):
    return list(map(json.loads, gzip.decompress(capture.files.get(file, b"")).splitlines()))


def judge_lake(lake, cluster="lab"):
    return judge_landed(lake)[cluster]
