"""What an hour of samples costs: memory, the saved file, and a change of range or thread.

The samples are made up, so that this takes a minute. They pass through the logs that a watch
uses: a server with 16 threads on 4 busy cores, 5,000 distinct stacks, and 2,000 sampled faults a
second. The saved profile is then opened on the screen, and keys are timed until the header changes.
"""

import random
import resource
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import psutil

from benchmarks.measure import CTVIEW, on_terminal, verdict
from ctview.analysis.findings import findings
from ctview.analysis.focus import Focus, focused
from ctview.live.counters.history import History
from ctview.live.counters.thread_roster import Roster, ThreadRows, fill_rows
from ctview.live.procfs import Counts
from ctview.model.activity import COUNTED, Activity
from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.model.saving import save
from ctview.model.slice_log import SLICE, LogContext, SliceLogs

SECONDS, THREADS, STACKS, PID = 3600, 16, 5000, 1000
# Samples in each slice, and the value of one
SAMPLES = {
    "cpu": (66, 0.003),
    "minor_faults": (100, 1.0),
    "blocked": (16, 0.03),
    "runnable": (4, 0.03),
}


def hour_of_samples() -> Profile:
    chance, context, builder = random.Random(1), LogContext(), ProfileBuilder("live")
    unit, roster = builder.add_unit("server", {}), Roster(context)
    roster.add(PID, 0, "others", "server", 0)
    records = [roster.add(PID, PID + n, f"worker-{n}", "server", 0) for n in range(THREADS)]
    nodes = []
    for _ in range(STACKS):
        entries = []
        for depth in range(chance.randrange(5, 25)):
            name = f"f{chance.randrange(1 + depth**2 // 2)}_{depth}"
            line = builder.entry("lines", f"{name}.c:1", file=f"{name}.c", line=1)
            entries += [builder.entry("functions", name), line]
        nodes.append(builder.stacks.node(unit, entries))
    weights = list(accumulate(1 / rank for rank in range(1, STACKS + 1)))
    logs, history = SliceLogs(context, has_stacks=True), History(PID, "server")
    costs = {metric: count * value / THREADS for metric, (count, value) in SAMPLES.items()}
    for step in range(round(SECONDS / SLICE)):
        start = step * SLICE
        for metric, (count, value) in SAMPLES.items():
            for node in chance.choices(nodes, cum_weights=weights, k=count):
                logs[metric].add(
                    start, start + SLICE, PID, PID + chance.randrange(THREADS), node, value
                )
                builder.stacks.charge(node, {metric: value})
        for record in records:
            roster.charge(record, start, start + SLICE, costs)
        if step % 20 == 19:
            history.add(start + SLICE, 1, Counts(2000, 0, 4.0), {})
    frozen, counters = roster.frozen(SECONDS)
    ThreadRows(builder).assign(frozen)
    whole = builder.unit(unit)
    whole.total, whole.start, whole.end = {name: roster.total[name] for name in COUNTED}, 0, SECONDS
    builder.set_activity(Activity(SECONDS, [r.thread for r in frozen], counters, logs.pieces()))
    builder.add_timeline(history.copy())
    profile = builder.snapshot()
    fill_rows(profile, frozen, list(COUNTED))
    profile.first_metric = "minor_faults"
    return profile


def time_to_narrow(profile: Profile, focus: Focus) -> float:
    began = time.perf_counter()
    findings(focused(profile, focus))
    return time.perf_counter() - began


def time_keys(path: Path) -> None:
    with on_terminal([*CTVIEW, path, "--view", "functions"]) as screen:
        screen.read_for(30, until=b"function")
        screen.read_for(2)
        for name, sign in (("the last 10 seconds", b"last 10"), ("the last minute", b"last 60")):
            began = time.perf_counter()
            screen.send(b"z")
            screen.read_for(30, until=sign)
            verdict(f"on the screen, {name}", time.perf_counter() - began, " s", most=0.2)
            screen.read_for(1)
        memory = psutil.Process(screen.pid).memory_info().rss / 1e6
        verdict("memory of the screen", memory, " MB", most=300)


if __name__ == "__main__":
    profile = hour_of_samples()
    choices = {
        "the last 10 seconds": Focus(-10),
        "ten minutes": Focus(600, 1200),
        "one thread": Focus(threads=("worker-3",)),
        "both": Focus(0, 3000, ("worker-3",)),
    }
    for name, focus in choices.items():
        seconds = sorted(time_to_narrow(profile, focus) for _ in range(5))[2]
        verdict(f"narrowing to {name}, with findings", seconds, " s", most=0.2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    verdict("peak memory, collecting and narrowing", peak, " MB", most=300)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hour.ctv")
        save(profile, path)
        print(f"the saved file: {path.stat().st_size / 1e6:.0f} MB")
        time_keys(path)
