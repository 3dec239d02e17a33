"""Makes the recordings in this folder: `python -m tests.analysis.fault_recordings.make`.

It needs an idle machine with perf events, and /var/tmp on a disk.
"""

import os
import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ctview.model.saving import save
from ctview.record.attach import attach
from tests import support
from tests.live.watched import compiled, final, started

FOLDER = Path(__file__).parent
# The patterns of faults.c, each with the findings that it should get.
KINDS = {
    "growth": ["fault-growth"],
    "churn": ["fault-churn"],
    "dontneed": ["fault-churn"],
    "cow": ["fault-cow"],
    "cached": ["fault-file"],
    "cold": ["fault-disk"],
    "bursts": ["fault-bursts"],
    "quiet": [],
}
# The interval, the duration, and whether source lines are sampled.
WATCHES = {"short": (1.0, 2, False), "fine": (0.05, 4, False), "sampled": (1.0, 4, True)}


@contextmanager
def running_workloads(folder):
    """Starts a process for each pattern, and yields them by pattern."""
    program = compiled(Path(shutil.copy(support.WORKLOADS / "faults.c", folder)), folder)
    with ExitStack() as stack:
        on_disk = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        environment = os.environ | {"TMPDIR": on_disk}
        processes = {
            kind: stack.enter_context(started(program, kind, "60", env=environment, cwd=folder))
            for kind in KINDS
        }
        time.sleep(1.7)  # past start-up, and so that a burst falls into the short watch
        yield processes


def main():
    support.real_tools_allowed = True
    with tempfile.TemporaryDirectory() as folder, running_workloads(Path(folder)) as processes:
        feeds = {
            f"{kind}-{name}": attach(process.pid, interval, duration=duration, sample_lines=lines)
            for name, (interval, duration, lines) in WATCHES.items()
            for kind, process in processes.items()
        }
        for name, feed in feeds.items():
            save(final(feed), FOLDER / f"{name}.ctv")


if __name__ == "__main__":
    main()
