"""Records roles.c as an ordinary user, and reads the result."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ctview.live.perf.system_call import PerfUnavailable, check_platform
from tests.live.watched import compiled
from tests.support import ctview_json, unavailable

SOURCE = Path(__file__).parent / "programs/roles.c"
# To the kernel, root without its capabilities is an ordinary user.
ORDINARY = [] if os.getuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
MIB = 1 << 20


class Recorded(NamedTuple):
    report: dict
    file: Path
    truth: dict  # by thread, the CPU time and blocked time that it measured

    def part(self, *options):
        return ctview_json("report", self.file, "--json", *options)


@cache
def folder():
    return tempfile.TemporaryDirectory()


@cache
def program():
    try:
        check_platform()
    except PerfUnavailable as error:
        unavailable(str(error))
    return compiled(SOURCE, Path(folder().name))


def record(*command, options=(), launcher=(), environment=None):
    file = Path(tempfile.mkdtemp(dir=folder().name), "run.ctv")
    words = [*ORDINARY, *launcher, sys.executable, "-m", "ctview", "record", "--json", "-o", file]
    done = subprocess.run(
        [*words, *options, "--", *command], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    lines = [line.split()[1:] for line in done.stderr.splitlines() if line.startswith("TRUTH")]
    truth = {name: (float(cpu), float(blocked)) for name, cpu, blocked in lines}
    return Recorded(json.loads(done.stdout), file, truth)


@cache
def recorded(mode):
    return record(program(), mode)


def line(mark):
    (number,) = (
        number
        for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
        if text.endswith(f"/* {mark} */")
    )
    return f"roles.c:{number}"


def costs(report, view, metric, side="self"):
    """Each name's cost, the costliest first."""
    found = {}
    for row in report["views"].get(view, ()):
        found[row["name"]] = found.get(row["name"], 0) + row[side].get(metric, 0)
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def faults_found(report):
    """The findings, less the one that only names the largest cost."""
    return [finding for finding in report["findings"] if finding["id"] != "largest-cost"]


def finding_ids(report):
    return [finding["id"] for finding in faults_found(report)]
