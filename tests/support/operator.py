"""Someone who pastes printed commands into a shell, with the real NATS CLI."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.nats_cluster import APP_LOGIN
from tests.support.processes import find_tool, kill, spawn


def commands(lines):
    return [line.strip().removeprefix("$ ") for line in lines if line.strip().startswith("$ ")]


class Operator:
    def __init__(self, cluster, login=APP_LOGIN, **variables):
        tools = [find_tool(name, "make servers") for name in ("nats", "jq")]
        folders = [str(Path(program).parent) for program in (sys.executable, *tools)]
        self.environment = os.environ | variables
        self.environment |= {"PATH": os.pathsep.join([*folders, os.environ["PATH"]]), "NATS_TIMEOUT": "15s"}
        self.environment |= {"NATS_URL": ",".join(map(cluster.client_url, cluster.running))}
        self.environment |= {"NATS_USER": login["user"], "NATS_PASSWORD": login["password"]}

    def attempt(self, command):
        """Its exit code and all that it printed."""
        with tempfile.NamedTemporaryFile("r") as log:
            shell = spawn(["sh", "-c", command], log.name, env=self.environment)
            try:
                shell.wait(60)
            except subprocess.TimeoutExpired:
                kill(shell)
            return shell.returncode, log.read()

    def run(self, command):
        code, output = self.attempt(command)
        assert code == 0, f"{command}\n{output}"
        # The CLI warns of a command that has a newer name, and a loop hides an error's exit code.
        assert not {"deprecated", "warning:", "error:"} & set(output.lower().split()), f"{command}\n{output}"
        return output

    def follow(self, lines):
        """Runs each command of a repair as it stands."""
        assert commands(lines)
        for command in commands(lines):
            self.run(command)
