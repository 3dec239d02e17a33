"""Times every command and key on a small and a large input of each kind.

python -m benchmarks.every_path FOLDER [NAME...] [--build BUILD_FOLDER] [--rounds N]

The inputs are made in FOLDER, and are kept for the next run. A NAME, such as `traces`, `gcc`,
`program`, `perf`, `log` or `large`, chooses some of them. The traces are copied from BUILD_FOLDER,
or else from a new build of Debian's googletest sources.
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from collections import defaultdict
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import psutil

from benchmarks import inputs
from benchmarks.measure import CTVIEW, Screen, on_terminal, run, verdict
from ctview.live import procfs

_REOPEN = "report, again"
_QUIET = 0.15  # seconds without work, after which the screen is taken to be done
_ESCAPE, _MOST_TABLES = b"\x7f", 14
_KEYS_OF_A_TABLE = (
    *(("]", b"]"), ("j", b"j"), ("G", b"G"), ("g", b"g"), ("enter", b"\r"), ("esc", _ESCAPE)),
    *(("v", b"v"), ("n", b"n"), ("d", b"d"), ("v", b"v"), ("y", b"y"), ("x", b"x")),
    *(("s", b"s"), ("S", b"S"), ("m", b"m"), ("/", b"/re\r"), ("esc", _ESCAPE * 4)),
)
_KEYS_OF_A_PROFILE = (
    *(("o", b"o"), ("o", b"o"), ("f", b"f"), ("f", b"f"), ("z", b"z"), ("esc", _ESCAPE)),
    *(("?", b"?"), ("?", b"?")),
)


def commands(path: Path, saved: Path) -> dict[str, list[object]]:
    """The commands that apply to an input. The first fills the cache."""
    report = ["report", path]
    found: dict[str, list[object]] = {
        "report, cold": [*report, "--top", 20],
        _REOPEN: [*report, "--top", 20],
        "--own": [*report, "--top", 20, "--own"],
        "--filter": [*report, "--top", 20, "--filter", "re"],
        **{option: [*report, option] for option in ("--json", "--csv", "--markdown")},
        "saving": [*report, "--top", 20, "-o", saved],
        "report, saved": ["report", saved, "--top", 20],
        "diff, saved": ["diff", saved, saved],
        "diff": ["diff", path, path],
        "explain": ["explain", path],
    }
    for form in ("html", "speedscope", "chrome", "folded", "pprof"):
        found[f"export {form}"] = ["export", path, "--to", form]
    tops = [*CTVIEW, *report, "--json", "--top", "1"]
    views = json.loads(subprocess.check_output(tops, stderr=subprocess.DEVNULL))["views"]
    for row in views.get("headers", ()):
        found["why"] = ["why", row["name"], path]
    for row in views.get("lines", ()) or views.get("headers", ()):
        if os.path.exists(row["file"] or ""):
            found["source"] = ["source", row["file"], path]
    return found


def time_commands(path: Path, cache_folder: Path, rounds: int) -> None:
    saved = cache_folder.with_name("saved.ctv")
    chosen, runs = commands(path, saved), defaultdict(list)
    for _ in range(rounds):
        shutil.rmtree(cache_folder, ignore_errors=True)
        saved.unlink(missing_ok=True)
        for name, arguments in chosen.items():
            runs[name].append(run([*CTVIEW, *arguments], is_quiet=True))
    seconds = {name: median(time for time, _ in results) for name, results in runs.items()}
    peaks = {name: max(peak for _, peak in results) for name, results in runs.items()}
    for name in chosen:
        print(f"  {name:18} {seconds[name]:6.2f} s {peaks[name]:6.0f} MB")
    if path.name == "traces-large":
        size = 100 * saved.stat().st_size / inputs.size_of_traces(path)
        verdict("  the saved file, of the traces", size, "%", most=5)
        for name, most in (
            ("report, saved", 1),
            ("diff, saved", 2),
            ("--own", 3),
            ("export html", 3),
        ):
            verdict(f"  {name}, over reopening", seconds[name] / seconds[_REOPEN], "x", most=most)
        verdict("  the largest peak", max(peaks.values()), " MB", most=400)


def time_until_idle(screen: Screen, keys: bytes) -> float:
    """The seconds from a key to the last work that follows it."""
    process, start = psutil.Process(screen.pid), time.perf_counter()
    busy_until, used = start, sum(process.cpu_times())
    screen.send(keys)
    while time.perf_counter() - busy_until < _QUIET:
        drawn, before, used = screen.read_for(0.01), used, sum(process.cpu_times())
        if drawn or used > before:
            busy_until = time.perf_counter()
    return busy_until - start


def time_keys(path: Path) -> None:
    """Presses each key in each table, and prints the median and the longest time of each."""
    times, start = defaultdict(list), time.perf_counter()
    with on_terminal([*CTVIEW, path]) as screen:
        screen.read_for(120, b"help")
        print(f"  the first screen   {time.perf_counter() - start:6.2f} s")
        time_until_idle(screen, b"")
        for name, keys in (*_KEYS_OF_A_TABLE * _MOST_TABLES, *_KEYS_OF_A_PROFILE):
            times[name].append(time_until_idle(screen, keys))
        peak = procfs.number_after(procfs.read(f"/proc/{screen.pid}/status"), b"\nVmHWM:") / 1e3
    for name, taken in sorted(times.items(), key=lambda item: -max(item[1])):
        print(f"  key {name:14} {median(taken):6.2f} s, at most {max(taken):.2f} s")
    print(f"  the screen's peak  {peak:6.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--build", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")

    def build() -> Path:
        built = options.build or folder / "googletest"
        return built if built.exists() else inputs.build_googletest(built)

    for name, make in inputs.makers(build).items():
        if any(word in name for word in options.names):
            if not (path := folder / name).exists():
                # In a child, since each command would inherit this process's peak memory.
                (maker := get_context("fork").Process(target=make, args=(path,))).start()
                maker.join()
            print(name, flush=True)
            time_commands(path, folder / "cache", options.rounds)
            time_keys(path)


if __name__ == "__main__":
    main()
