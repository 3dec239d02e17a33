"""When Clang is asked for traces during the build, and when the build could notice that."""

import pytest

from ctview.record.clang_options import could_notice


@pytest.mark.parametrize(
    ("command", "noticing", "expected"),
    [
        ("ninja -C build", "Makefile", False),
        ("ninja -C build", "build/rules.ninja", True),
        ("ninja", "build/rules.ninja", True),
        ("make -C build", "config.mk", True),
    ],
)
def test_only_the_files_that_the_tool_may_read_count(
    tmp_path, monkeypatch, command, noticing, expected
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / noticing).write_text("CFLAGS = -grecord-command-line\n")
    assert could_notice(command.split(), {"PATH": ""}) == expected
