"""Input past a limit is refused, within caps on memory and CPU time."""

import gzip
import os
import resource
import subprocess
import sys

import pytest

from tests.support import ctview, sample
from tests.terminal import CTVIEW, Terminal

TRACE = '{"traceEvents":[{"pid":1,"tid":1,"ph":"X","ts":0,"dur":5,"name":"ExecuteCompiler"},'


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (500 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


def refusal(done):
    assert done.returncode == 2, done.stderr
    (line,) = done.stderr.splitlines()
    return line


def bomb(path, piece, start=b""):
    """2 GiB in 2 MB."""
    member = gzip.compress(piece * ((16 << 20) // len(piece)))
    path.write_bytes(gzip.compress(start) + member * 128)
    return path


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"", b"a line\n"),
        (b"", b"\n"),
        (b'{"traceEvents":[{"pid":1,"name":"Source","ph":"X"},', b" "),
    ],
    ids=["lines", "empty lines", "trace"],
)
def test_a_gzip_bomb(tmp_path, start, piece):
    done = ctview(bomb(tmp_path / "x.gz", piece, start), preexec_fn=capped)
    assert "larger than the limit of 1024 MiB; --max-size raises it" in refusal(done)


def test_a_large_file_is_not_read(tmp_path):
    with (tmp_path / "x").open("wb") as file:
        file.write(sample("gcc").read_bytes())
        file.truncate(2 << 30)
    assert "larger than the limit" in refusal(ctview(tmp_path / "x", preexec_fn=capped))


def test_a_line_of_a_gigabyte(tmp_path):
    (tmp_path / "x.gz").write_bytes(gzip.compress(b"x" * (16 << 20)) * 63)
    assert "a line is longer" in refusal(ctview(tmp_path / "x.gz", preexec_fn=capped))


def test_json_that_is_nested_too_deeply():
    depth = 2_000_000  # Python 3.14 goes as deep as the C stack allows, which is over 200,000
    done = ctview(stdin=(TRACE + '{"deep":' + "[" * depth + "]" * depth + "}]}").encode())
    assert "nested too deeply" in refusal(done)


def test_a_source_file_that_is_too_large(tmp_path):
    (tmp_path / "x.c").write_bytes(b"int x;\n" * (5 << 20))
    done = ctview("source", tmp_path / "x.c", preexec_fn=capped)
    assert "over the 32 MiB limit for a source file" in refusal(done)


@pytest.mark.real_tools
def test_running_out_of_memory_behind_the_screen_is_one_line(tmp_path):
    """The trace is within the limit on size, but not within the cap."""
    padding = gzip.compress(b" " * (1 << 20)) * 300
    (tmp_path / "x.gz").write_bytes(gzip.compress(TRACE.encode()) + padding)
    os.mkfifo(tmp_path / "late")
    with Terminal(f"ulimit -d 256000; {CTVIEW} late", cwd=tmp_path) as terminal:
        terminal.wait("q quits")
        (tmp_path / "late").write_bytes((tmp_path / "x.gz").read_bytes())
        message, status = terminal.wait("[exit").replace("\n", "").split("[")
    assert message.startswith("ctview: out of memory")
    assert status == "exit 2]"


def test_an_endless_pipe():
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        command = [sys.executable, "-m", "ctview", "--max-size", "64"]
        settings = {"capture_output": True, "text": True, "preexec_fn": capped, "timeout": 60}
        done = subprocess.run(command, stdin=endless.stdout, **settings)
        endless.kill()
    assert "standard input: larger than the limit of 64 MiB" in refusal(done)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "ctview", sample("gprof")]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert "No space left" in refusal(done)
