"""A signal or a failed write leaves the old file, a clear message, and nothing else."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import time

import pytest

from ucml_jax._base.files import replacing, write_text
from ucml_jax._runtime.command_line import exit_on_error

pytestmark = pytest.mark.skipif(os.name != "posix", reason="These use POSIX signals and limits.")

WRITER = """
import select, sys
from ucml_jax._base.files import replacing

with replacing(sys.argv[1]) as scratch:
    scratch.write_text("theirs")
    print(flush=True)
    # A signal that comes just before a blocking call is handled only after it.
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
"""
FULL_DISK = """
import pathlib, resource, sys
from ucml_jax._runtime.command_line import exit_on_error
from ucml_jax._base.files import write_text

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with exit_on_error():
    write_text("x" * 2000, pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out.txt").write_text("old")
    return tmp_path / "out.txt"


@pytest.fixture
def writer(output):
    """Another process, in the middle of writing the output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, output], **pipes) as process:
        process.stdout.readline()
        yield process


@pytest.fixture
def ctrl_c():
    """Python's usual handler, which a process that was started in the background lacks."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def files_beside(output):
    return {path.name: path.is_file() and path.read_text() for path in output.parent.iterdir()}


def dropped_by_the_garbage_collector():
    def callback(*_):
        gc.callbacks.remove(callback)
        signal.raise_signal(signal.SIGINT)

    gc.callbacks.append(callback)
    gc.collect()


def caught_by_a_library():
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def turned_into_an_import_error():
    caught_by_a_library()
    raise ImportError


@pytest.mark.parametrize(
    "interrupt",
    [dropped_by_the_garbage_collector, caught_by_a_library, turned_into_an_import_error],
)
def test_a_lost_interrupt_still_exits_130_and_replaces_nothing(ctrl_c, output, capsys, interrupt):
    @exit_on_error()
    def command():
        interrupt()
        write_text("new", output)

    with pytest.raises(SystemExit, match="130"):
        command()
    assert files_beside(output) == {"out.txt": "old"}
    assert capsys.readouterr().err == "interrupted\n"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    write_text("later", output)
    assert output.read_text() == "later\n"


def test_a_dropped_interrupt_does_not_wait_for_the_work_to_end(ctrl_c):
    steps = iter(range(3000))

    @exit_on_error()
    def command():
        dropped_by_the_garbage_collector()
        for _ in steps:
            time.sleep(0.01)

    with pytest.raises(SystemExit, match="130"):
        command()
    assert list(steps)


def test_sigterm_ends_a_writer_and_leaves_nothing(output, writer):
    writer.terminate()
    assert writer.wait() == -signal.SIGTERM
    assert files_beside(output) == {"out.txt": "old"}


def test_the_next_write_removes_what_a_killed_writer_left(output, writer):
    writer.kill()
    writer.wait()
    assert len(files_beside(output)) == 2
    write_text("new", output)
    assert files_beside(output) == {"out.txt": "new\n"}


def test_another_files_leftovers_go_after_a_day_and_the_users_folders_stay(output, writer):
    writer.kill()
    writer.wait()
    (output.parent / ".writing-chapter1").mkdir()
    write_text("new", output.with_name("other.txt"))
    assert len(files_beside(output)) == 4
    for path in output.parent.iterdir():
        os.utime(path, (0, 0))
    write_text("new", output.with_name("other.txt"))
    assert files_beside(output).keys() == {"out.txt", "other.txt", ".writing-chapter1"}


def test_a_writer_at_work_is_left_alone(output, writer):
    write_text("ours", output)
    writer.communicate()
    assert (writer.returncode, files_beside(output)) == (0, {"out.txt": "theirs"})


def test_a_new_file_has_ordinary_permissions(output):
    write_text("new", output.with_name("new.txt"))
    assert output.with_name("new.txt").stat().st_mode == output.stat().st_mode


def test_a_failed_write_names_the_file_and_the_cause(output):
    done = subprocess.run([sys.executable, "-c", FULL_DISK, output], capture_output=True, text=True)
    assert done.returncode == 2
    assert f"Cannot write {output}: File too large" in done.stderr
    assert files_beside(output) == {"out.txt": "old"}


def test_a_failed_read_is_not_blamed_on_the_output(output):
    with pytest.raises(FileNotFoundError, match=r"missing\.txt"), replacing(output):
        output.with_name("missing.txt").read_text()
