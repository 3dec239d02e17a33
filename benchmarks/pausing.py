"""pausing.py [KIND...]: the shares of CPU time that pauses give, beside perf's for the same run.

Run it with sudo. Each KIND is a workload of tests/live/pause/programs/mixtures.c. LOAD sets how
many busy processes run meanwhile.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import CTVIEW, ROOT, verdict
from benchmarks.stacks import REFUSING, USER, Stacks, by_ctview, by_perf, rooted, totals

_KINDS = "bursts faults file calls long cheap sparse naps threads server requests pipe"
_WAYS = {"pauses": REFUSING, "events and pauses": []}
_SECONDS = "2"


def compare(label: str, ours: Stacks, theirs: Stacks) -> None:
    """Compares the totals of the workload's functions, and of the calls that they make."""
    mine, perfs = Counter(totals(ours)), Counter(totals(theirs))
    selves = Counter(totals([(names[-1:], weight) for names, weight in theirs]))
    names = [name for name, _ in selves.most_common(5) if name != "unknown"]
    shares = ", ".join(f"{name} {mine[name]:.0f}/{perfs[name]:.0f}" for name in names[:3])
    gap = max(abs(mine[name] - perfs[name]) for name in names)
    what = f"{label} ({shares}; no stack {100 - rooted(ours):.0f}): widest gap"
    verdict(what, gap, "", most=15)


def main(kinds: list[str], folder: Path) -> None:
    program, saved = folder / "mixtures", folder / "run.ctv"
    source = ROOT / "tests/live/pause/programs/mixtures.c"
    subprocess.run(["gcc", "-g", "-O2", "-pthread", source, "-o", program], check=True)
    os.environ.setdefault("CALL_GRAPH", "dwarf,2048")
    with ExitStack() as cleanup:
        for _ in range(int(os.environ.get("LOAD", "0"))):
            busy = cleanup.enter_context(subprocess.Popen([program, "compute", "3600"]))
            cleanup.callback(busy.kill)
        for kind in kinds:
            for way, launcher in _WAYS.items():
                record = [*launcher, *CTVIEW, "record", "--pause", "-o", saved]
                theirs = by_perf(record, [str(program), kind, _SECONDS], folder)
                compare(f"{kind}, {way}", by_ctview(saved), theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.chown(scratch, USER)
        main(sys.argv[1:] or _KINDS.split(), Path(scratch))
