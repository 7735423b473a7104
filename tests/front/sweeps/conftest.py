import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.front.sweeps.studies import ROOT


@pytest.fixture
def run(command):
    """Run the command on a config's text, into the folder out."""

    def invoke(text, *options):
        Path("study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return command("run", "study.toml", "--out", "out", *options)

    return invoke


@pytest.fixture(scope="module")
def spawn(tmp_path_factory):
    """Start Python processes, which share their compiled code and end with the test file."""
    cache, started = tmp_path_factory.mktemp("compiled"), []

    def start(*arguments, cwd=None, **variables):
        environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "JAX_COMPILATION_CACHE_DIR": str(cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=cwd, env=environment | variables))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
