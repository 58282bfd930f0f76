import os
import subprocess
import sys
from pathlib import Path

import pytest

from ucml_jax.cli import main


@pytest.fixture
def smoke(tmp_path, monkeypatch, capsys):
    """Runs a command with the smoke config into `tmp_path`, and gives its status and output."""
    # JAX has started already in this process, so it cannot be set up again.
    monkeypatch.setattr("ucml_jax._runtime.settings.configure_jax", lambda: None)

    def run(command, *arguments):
        status = main([command, "--config=smoke", f"--output_dir={tmp_path}", *map(str, arguments)])
        printed, errors = capsys.readouterr()
        return status, " ".join(printed.split()), errors

    return run


@pytest.fixture
def write_config(tmp_path):
    """Saves settings as a config file, and gives the flag that names it."""

    def write(**settings):
        source = f"def get_config(): return ml_collections.ConfigDict({settings})"
        (tmp_path / "mine.py").write_text(f"import ml_collections\n{source}")
        return f"--config={tmp_path / 'mine.py'}"

    return write


@pytest.fixture
def launch(tmp_path):
    """Starts Python in `tmp_path`, and kills whatever is still running when the test ends."""
    started = []

    def start(*arguments):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [sys.executable, *arguments]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
