"""stacks.py COMMAND...: a program's stacks beside perf's, and what sampling costs the program.

Run it with sudo, on a one-threaded program that works for a second or two: perf then sees the
kernel's time, and all else runs as the user. ROUNDS sets the turns. Where frames are too large
for perf's copy, build with -fno-omit-frame-pointer and set CALL_GRAPH=fp.
"""

import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from threading import Timer

import psutil

from benchmarks.measure import CTVIEW, ROOT, verdict
from ctview.analysis.fold_inlined import fold_inlined
from ctview.load.files import load
from ctview.output.exports import folded
from ctview.output.exports.frames import Frames

REFUSING = [sys.executable, str(ROOT / "tests/refusing.py"), "perf_event_open"]
USER = os.environ["SUDO_USER"]
_AS_USER = {"user": USER, "group": pwd.getpwnam(USER).pw_gid, "extra_groups": []}
_AS_USER["env"] = os.environ | {"HOME": pwd.getpwnam(USER).pw_dir}
_WAYS = {"perf events": ([], 5), "pauses": (REFUSING, 10)}  # launcher, and the slowdown allowed
_KERNEL = re.compile(r"ffff[0-9a-f]{12}")
_START = re.compile(r"libc_start|start_thread|_dl_start")
_NO_ROOT = re.compile(r"\((cut stack|in the kernel.*|inside system calls|not sampled)\)")
_TIMER = """
import os, sys, time
open(sys.argv[1], sys.argv[2]).close()  # a pipe, which holds both runs until the other is ready
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.monotonic()
pid = os.posix_spawnp(sys.argv[3], sys.argv[3:], os.environ, file_actions=quiet)
os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
print(time.monotonic() - start - int(open(f"/proc/{pid}/schedstat").read().split()[1]) / 1e9)
os.wait()
"""

Stacks = list[tuple[list[str], float]]  # outermost first


def output(*command: object) -> str:
    words, who = list(map(str, command)), {} if command[0] == "perf" else _AS_USER
    done = subprocess.run(words, check=True, capture_output=True, errors="replace", **who)
    return done.stdout


def bare(name: str) -> str:
    """Returns a function's name without what the two tools spell differently."""
    count = 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)( const)?|\[[^][]*\]|@.*", "", name)
    name = name.strip().rpartition(" ")[2].partition(".")[0]
    return re.sub(r"^_*(GI_+)?(libc_)?|(_impl|64)$", "", name)


def totals(stacks: Stacks) -> dict[str, float]:
    """Returns each named function's total, in percent."""
    whole, sums = sum(weight for _, weight in stacks), Counter[str]()
    for names, weight in stacks:
        sums.update(dict.fromkeys(set(map(bare, names)) - {""}, 100 * weight / whole))
    return sums


def child_running(parent: psutil.Process, command: Sequence[str]) -> psutil.Process:
    """Returns the child once it has loaded its libraries."""
    while parent.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.005)
        for child in parent.children():
            if child.cmdline() == command and sum(child.cpu_times()[:2]) > 0:
                return child
    sys.exit("ctview ended before the command could be sampled")


def by_perf(record: Sequence[object], command: Sequence[str], folder: Path) -> Stacks:
    """Samples the run that ctview records, as a program's own costs differ from run to run.

    perf's usual copy of 8 kB cuts many stacks, so this asks for the largest.
    """
    data = folder / "perf.data"
    method = os.environ.get("CALL_GRAPH", "dwarf,65528")
    options = "-q", "-N", "-e", "cpu-clock", "-F", 997, "--call-graph", method, "-m", "2M"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([*map(str, record), "--", *command], **quiet, **_AS_USER) as recording:
        # perf cannot unwind a child of a process that had the same library at another address.
        program = child_running(recording, command)
        program.suspend()
        Timer(1, program.resume).start()
        output("perf", "record", *options, "-o", data, "-p", program.pid)
    options = "--no-inline", "-F", "ip,sym", "--max-stack", 2000
    text = output("perf", "script", "-i", data, *options)
    samples = (sample.strip().splitlines() for sample in text.split("\n\n") if sample.strip())
    frames = ([line.split(None, 1) for line in reversed(lines)] for lines in samples)
    stacks = (
        [name for address, name in stack if not _KERNEL.fullmatch(address)] for stack in frames
    )
    return [(names, 1) for names in stacks]


def by_ctview(saved: Path, metric: str = "cpu") -> Stacks:
    frames = Frames(fold_inlined(load([str(saved)])), metric)
    lines = (line.rpartition(" ") for line in folded.write(frames))
    return [(names.split(";"), float(weight)) for names, _, weight in lines]


def slowdown(record: Sequence[object], command: Sequence[str], gate: Path) -> float:
    """Returns the percentage by which a recorded run is slower, queuing for a CPU left out.

    A plain run shares its core meanwhile, since a machine's speed drifts by more than the effect.
    """
    timer = sys.executable, "-SI", "-c", _TIMER, gate
    with ThreadPoolExecutor() as pool:
        plain = pool.submit(output, *timer, "r", *command)
        recorded = output(*record, "--", *timer, "w", *command)
    return 100 * (float(recorded) / float(plain.result()) - 1)


def rooted(stacks: Stacks) -> float:
    """Returns the percentage that has a whole stack."""
    whole = sum(weight for names, weight in stacks if not any(map(_NO_ROOT.fullmatch, names)))
    return 100 * whole / sum(weight for _, weight in stacks)


def compare(way: str, ours: Stacks, theirs: Stacks) -> None:
    verdict(f"{way}: CPU time that reaches the root", rooted(ours), "%", least=97)
    mine, perfs = totals(ours), totals(theirs)
    selves = totals([(names[-1:], weight) for names, weight in theirs])
    for ranking, costs in (("total", perfs), ("self", selves)):
        top = costliest(costs.items())
        worst = max(top, key=lambda name: abs(mine[name] - perfs[name]))
        what = f"{worst} {mine[worst]:.1f}%, perf {perfs[worst]:.1f}%"
        gap = abs(mine[worst] - perfs[worst])
        verdict(f"{way}: widest gap in the top {len(top)} by {ranking} ({what})", gap, "", most=5)


def costliest(costs: Iterable[tuple[str, float]]) -> list[str]:
    return [name for name, _ in sorted(costs, key=lambda pair: -pair[1])[:10]]


def main(command: Sequence[str], folder: Path) -> None:
    output("mkfifo", folder / "gate")
    for way, (launcher, allowed) in _WAYS.items():
        record = [*launcher, *CTVIEW, "record", "--pause", "-o", folder / "run.ctv"]
        theirs = by_perf(record, command, folder)
        whole = [names for names, _ in theirs if any(map(_START.search, names[:3]))]
        print(f"{way}: perf's samples that reach the root: {100 * len(whole) / len(theirs):.1f}%")
        compare(way, by_ctview(folder / "run.ctv"), theirs)
        if launcher is not REFUSING:
            faults = by_ctview(folder / "run.ctv", "minor_faults")
            print(f"{way}: minor faults that reach the root: {rooted(faults):.1f}%")
        if rounds := range(int(os.environ.get("ROUNDS", "5"))):
            slowdowns = [slowdown(record, command, folder / "gate") for _ in rounds]
            what = f"{way}: slowdown (from {min(slowdowns):.1f} to {max(slowdowns):.1f})"
            verdict(what, median(slowdowns), "%", most=allowed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.chown(scratch, USER)
        main(sys.argv[1:], Path(scratch))
