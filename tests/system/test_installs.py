"""What users install works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.system

UV = ROOT / ".tools" / "uv" / "bin" / "uv"


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """The checkout's files as they stand, without what git ignores."""
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def wheel(source):
    call(UV, "build", source, "--out-dir", "dist")  # the sdist, and from that the wheel
    return next((source.parent / "dist").glob("*.whl"))


def git_url(source):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "All"]):
        call("git", *identity, *command, cwd=source)
    return f"git+{source.as_uri()}"


def test_a_git_url_installs_the_same_files_as_the_wheel(source, tmp_path):
    installed = []
    for package in (git_url, wheel):
        target = tmp_path / package.__name__
        call(
            UV,
            "pip",
            "install",
            "--no-config",
            "--no-deps",
            "--python",
            sys.executable,
            "--target",
            target,
            package(source),
        )
        files = (path for path in target.glob("acklake/**/*") if path.is_file() and path.suffix != ".pyc")
        installed.append({path.relative_to(target): path.read_bytes() for path in files})
    assert installed[0] == installed[1] != {}


def test_the_demo_runs_in_an_empty_folder(source, tmp_path):
    # The locked versions, so that a release elsewhere cannot fail this test. Only the declared ones are installed.
    call(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", tmp_path / "locked.txt", cwd=source)
    call(UV, "venv", "--python", sys.executable, "venv")
    call(UV, "pip", "install", "--no-config", "--python", "venv", "--constraints", "locked.txt", wheel(source))
    shutil.rmtree(source)
    empty = tmp_path / "empty"
    empty.mkdir()

    environment = os.environ | {"ACKLAKE_SPARK_CLASS_CACHE": "false"}
    result = json.loads(call(tmp_path / "venv/bin/acklake", "demo", "--format", "json", cwd=empty, env=environment))

    assert result["verdict"] == "critical"
    assert "replica_divergence" in {incident["rule"] for incident in result["incidents"]}
    assert "<html" in (empty / "acklake-demo" / "report.html").read_text()
