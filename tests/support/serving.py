"""`acklake serve` as a process of its own."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import psutil

from tests.support.paging import get
from tests.support.processes import free_port, kill_tree, spawn, wait_for


class Serve:
    """Entering it waits for the first run."""

    def __init__(self, folder, *arguments, **variables):
        self.folder, self.port, self.log = folder, free_port(), folder / "serve.log"
        flags = ("--port", self.port, "--log-format", "json")
        self.command, self.variables = [sys.executable, "-m", "acklake", "serve", *arguments, *flags], variables

    def __enter__(self):
        try:
            self.start()
            self.wait_for(lambda: "acklake_cluster_verdict" in self.get("metrics"), "the first run")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill_tree(self.process)

    def start(self):
        self.process = spawn(self.command, self.log, cwd=self.folder, env=os.environ | self.variables)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(90) == 0, self.log.read_text()

    def get(self, path):
        return get(f"http://127.0.0.1:{self.port}/{path}")

    def wait_for(self, condition, what):
        try:
            return wait_for(condition, what, 420)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log.read_text()}") from None

    def spooled(self):
        folder = re.search(r"Captures wait in (.+) until", self.log.read_text())[1]
        return list(Path(folder).glob("spool/*.urgent"))

    def jvms(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        return [child for child in children if "pyspark-shell" in child.cmdline() and child.name() == "java"]

    @property
    def messages(self):
        return [json.loads(line)["message"] for line in self.log.read_text().splitlines()]
