"""A guest passes only if all its tests ran and passed. These tests need no emulator."""

import subprocess
import sys

import pytest

from tests.guests import __main__ as runner
from tests.guests.emulator import outcome_of
from tests.guests.images import ROOT
from tests.guests.selection import Round


@pytest.mark.parametrize(
    ("console", "problem"),
    [
        ("3 passed\r\nguest status: 0\r\n", None),
        ("1 failed\r\nguest status: 1\r\n", "its tests ended with status 1"),
        ("3 passed\r\nKernel panic\r\n", "it stopped before its tests had ended"),
    ],
)
def test_the_console_tells_the_outcome(console, problem):
    assert outcome_of(["printf", console], 60).problem == problem


def test_a_guest_that_hangs_fails():
    assert outcome_of(["sleep", "600"], 0.1).problem == "it was still running after 0.1 s"


def test_a_failed_round_fails_the_script_and_later_rounds_still_run(monkeypatch, tmp_path):
    for name, value in {"PROJECT": tmp_path, "AS_USER": "", "PYTEST": "sh -c"}.items():
        monkeypatch.setattr(runner, name, value)
    script = runner.script_for([Round({}, ["exit 3"]), Round({}, ["touch later"])])
    assert subprocess.run(["sh", "-c", script]).returncode == 3
    assert (tmp_path / "later").exists()


@pytest.mark.parametrize(
    "source",
    ["def test_it(): pytest.skip('no tool')", "pytest.skip('no tool', allow_module_level=True)"],
)
def test_a_skip_is_a_failure(tmp_path, source):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    options = ["--disable-plugin-autoload", "-p", "tests.guests.strict"]
    command = [sys.executable, "-m", "pytest", *options, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and "A guest may skip no test" in done.stdout
