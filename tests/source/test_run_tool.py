import os
import sys
from pathlib import Path

import pytest

from ctview.model.errors import Cancelled
from ctview.source.run_tool import ToolError, run_tool, stream_tool


def python(code, *arguments):
    return run_tool(sys.executable, ["-c", code, *arguments], install_hint="")


def test_a_file_is_neither_an_option_nor_shell_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "-v $HOME; *"
    assert python("import sys; print(sys.argv[1])", Path(name)) == f"{tmp_path / name}\n"


def test_the_locale_is_plain_and_stdin_is_empty():
    assert python("import os; print(os.environ['LC_ALL'], os.read(0, 1))") == "C b''\n"


def test_a_missing_tool_says_what_to_install():
    with pytest.raises(ToolError, match=r"^ctview-absent is not installed; install binutils$"):
        run_tool("ctview-absent", [], install_hint="install binutils")


def test_a_failure_is_one_line():
    with pytest.raises(ToolError, match=r"failed: bad magic$"):
        python("raise SystemExit('bad\\nmagic')")


def test_cancelling_ends_a_silent_tool():
    heard = []

    def on_wait():
        if heard:
            raise Cancelled

    code = "import os, time; os.write(1, b'%d' % os.getpid()); time.sleep(600)"
    with pytest.raises(Cancelled):
        for chunk in stream_tool(sys.executable, ["-c", code], install_hint="", on_wait=on_wait):
            heard.append(chunk)
    with pytest.raises(ProcessLookupError):
        os.kill(int(heard[0]), 0)
