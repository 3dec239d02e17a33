import shutil
import sys
import time
from pathlib import Path

import pytest

from ctview.parsers.registry import registry


class Build:
    """A folder of files for the parser in probe.py."""

    def __init__(self, root):
        self.folder, self.log, self.plugin = root / "build", root / "log", root / "site/probe.py"
        self.folder.mkdir()

    def write(self, texts, padding=1 << 20):
        for name, text in texts.items():
            (self.folder / name).write_text(f"probe {text}" + " " * padding)
        time.sleep(0.07)  # a file written just now is not cached

    def parses(self):
        """The process and the file of each parse so far."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [(int(pid), name) for pid, name in map(str.split, lines)]

    def newly_parsed(self):
        names = sorted(name for _, name in self.parses())
        self.log.unlink(missing_ok=True)
        return names


@pytest.fixture
def build(tmp_path, monkeypatch):
    build = Build(tmp_path)
    about = build.plugin.with_name("probe-1.dist-info")
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: probe\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[ctview.parsers]\nprobe = probe:PARSER\n")
    shutil.copy(Path(__file__).with_name("probe.py"), build.plugin)
    monkeypatch.syspath_prepend(build.plugin.parent)
    monkeypatch.setenv("PYTHONPATH", str(build.plugin.parent))
    monkeypatch.setenv("PROBE_LOG", str(build.log))
    registry.cache_clear()
    yield build
    registry.cache_clear()
    sys.modules.pop("probe", None)
