"""Exports, as speedscope and Perfetto read them. It needs node.

python -m benchmarks.exports SPEEDSCOPE_FOLDER PERFETTO_UI_FOLDER [PROFILE...]

Every metric of each profile is tried: by default the samples, and some made to be awkward.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import isclose
from pathlib import Path
from typing import Any

from benchmarks.measure import ROOT
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.model.costs import is_peak
from ctview.model.profile import UNACCOUNTED, Profile
from ctview.model.timeline import MERGED, Timeline
from ctview.output.exports import chrome, folded, speedscope
from ctview.output.exports.frames import Frames

Reading = dict[str, Any]
_TRACKS = {
    "minor_faults_per_s": "minor faults per second",
    "major_faults_per_s": "major faults per second",
    "cpu_percent": "CPU percent",
    "rss": "resident bytes",
    "rss_anon": "resident anonymous bytes",
    "rss_file": "resident file bytes",
    "virtual": "virtual bytes",
    "swap": "swapped bytes",
}
_NAMES = (
    *("#a;b\nc", 'say "x" \\ \x1b[2J', "pass 2", "<img src=x>", "größe 名前 🙂", "byte \udcff"),
    *("nul\0x", " ", "", "__proto__", "C:\\src\\a.cpp", "x" * 70_000),
)


def awkward() -> Iterator[tuple[str, Profile]]:
    for place, name in enumerate(_NAMES):
        builder = ProfileBuilder("test")
        unit = builder.add_unit(name, {"samples": 4})
        outer, inner = (builder.entry("functions", function) for function in (name, "inner"))
        builder.add_stack([outer], unit, {"samples": 1})
        builder.add_stack([outer, inner, outer], unit, {"samples": 2})
        timeline = Timeline(place + 1, name, ended=place % 2 == 0)
        for time in (1, 2, 3, 9):
            timeline.append(time, {"rss": 2.0**40 + time, "minor_faults_per_s": time / 4})
        builder.add_timeline(timeline)
        yield f"the name {name[:20]!a}", builder.build()
    for title, metric, cost, depth in (
        ("tiny times", "wall", 4e-7, 2),
        ("fractions", "share", 0.25, 2),
        ("huge counts", "Ir", 9e13, 2),
        ("deep recursion", "samples", 1, 2000),
    ):
        builder = ProfileBuilder("test")
        unit = builder.add_unit(None, {metric: 100 * cost})
        for n in range(100):
            stack = [builder.entry("functions", f"f{n}")] * (depth if n == 50 else 2)
            builder.add_stack(stack, unit, {metric: cost})
        yield title, builder.build()


def faults_in_speedscope(frames: Frames, form: str, read: Reading) -> Iterator[str]:
    scale = 1 if form == "speedscope" else _scale(frames)
    costs: Counter[tuple[str, ...]] = Counter()
    for names, cost in read["stacks"]:
        costs[tuple(names)] += cost / scale
    if not isclose(
        costs.total(), frames.total, abs_tol=len(frames.trees) / scale if scale > 1 else 0
    ):
        yield f"total {costs.total()}, not {frames.total}"
    if form == "speedscope":
        yield from _differences(costs, _stacks(frames, len(frames.trees) > 1), 1e-9)
    yield from read["said"]


def faults_in_perfetto(frames: Frames, _: str, read: Reading) -> Iterator[str]:
    yield from (f"{name} is {value}" for name, value in read["problems"])
    per_unit = 1000 * _scale(frames)
    paths: dict[int | None, tuple[str, ...]] = {None: ()}
    costs: Counter[tuple[str, ...]] = Counter()
    for number, parent, _pid, process, name, _start, length in read["slices"]:
        paths[number] = (*paths[parent], name)
        costs[paths[number]] += length / per_unit
        if parent is not None:
            costs[paths[parent]] -= length / per_unit
        elif name not in (process, _in_perfetto(process or "")):
            yield f"{name!a:.40} is on the track of {process!a:.40}"
    written: dict[tuple[str, ...], list[float]] = {}
    for stack, own in _stacks(frames, True, in_real_time=True).items():
        written.setdefault(tuple(map(_in_perfetto, stack[:512])), []).extend(own)
    yield from _differences(costs, written, 2 / _scale(frames))
    for timeline in frames.profile.timelines:
        yield from _faults_in_counters(timeline, read["counters"])


def _in_perfetto(name: str) -> str:
    """Version 52 undoes the escapes in a slice's name only if it has a quotation mark."""
    if '"' in name:
        return name
    escaped = (c if c.isprintable() and c != "\\" else json.dumps(c)[1:-1] for c in name)
    return "".join(escaped) or "[No name]"


def _faults_in_counters(timeline: Timeline, counters: list[list[Any]]) -> Iterator[str]:
    """Each sample is in force just before its time, and the area under a rate is its count."""
    suffix = f"({timeline.pid})" if timeline.pid else timeline.command
    for key in _TRACKS.keys() & timeline.series.keys():
        name = _TRACKS[key]
        steps = [(t / 1e9, v) for p, n, t, v in counters if n == name and p.endswith(suffix)]
        for time, value in zip(timeline.times, timeline.series[key], strict=True):
            shown = next((v for t, v in reversed(steps) if t < time - 1e-5), None)
            if value == value and (shown is None or not isclose(shown, value)):
                yield f"{name} is {shown} at {time} s, not {value}"
        if steps and steps[-1][1] and (timeline.ended or not name.endswith("bytes")):
            yield f"{name} goes on after the last sample"
        has_peaks = (timeline.peak(MERGED) or 0) > 1
        if key == "minor_faults_per_s" and timeline.minor_faults is not None and not has_peaks:
            area = sum((end - start) * rate for (start, rate), (end, _) in pairwise(steps))
            if not isclose(area, timeline.minor_faults, rel_tol=1e-3):
                yield f"{name} adds up to {area}, not {timeline.minor_faults}"


def _scale(frames: Frames) -> float:
    return 1e6 if frames.unit == "seconds" else 1


def _is_whole(frames: Frames) -> bool:
    return frames.unit == "seconds" or not any(own % 1 for *_, own in frames.under_units())


def _stacks(
    frames: Frames, rooted: bool, *, in_real_time: bool = False
) -> dict[tuple[str, ...], list[float]]:
    """The self costs that were to be written, by stack."""
    costs: dict[tuple[str, ...], list[float]] = {}
    for tree in chrome.tracks(frames) if in_real_time else frames.trees:
        root = (tree.name,) if rooted or not len(tree.own) else ()
        cost = tree.own.sum() + tree.rest
        length = (in_real_time and chrome.real_length(frames, tree.unit)) or cost
        fit = length / cost if length < cost else 1.0
        stack: list[str] = []
        for depth, name, _, own in frames.of(tree):
            stack[depth:] = [name]
            costs.setdefault((*root, *stack), []).append(own * fit)
        costs.setdefault((*root, UNACCOUNTED) if stack else root, []).append(tree.rest * fit)
        if length > cost:
            costs.setdefault((*root, chrome.REST_OF_JOB) if cost else root, []).append(
                length - cost
            )
    return costs


def _differences(
    read: Counter[tuple[str, ...]], written: dict[tuple[str, ...], list[float]], rounding: float
) -> Iterator[str]:
    for stack in read.keys() | written.keys():
        costs = written.get(stack, [0.0])
        if not isclose(read[stack], sum(costs), abs_tol=rounding * len(costs) * 0.5):
            yield f"{stack[-3:]!a:.80} costs {read[stack]}, not {sum(costs)}"


def main(speedscope_folder: str, perfetto_folder: str, *paths: str) -> int:
    samples = sorted(str(path) for path in (ROOT / "samples").iterdir() if path.is_dir())
    profiles = [(Path(path).name, load([path])) for path in paths or samples]
    cases = [
        (f"{title}, {metric}", Frames(profile, metric))
        for title, profile in [*profiles, *(() if paths else awkward())]
        for metric in profile.metrics or [""]
        if not is_peak(metric)
    ]
    failed = 0
    for reader, folder, writer, faults in (
        ("speedscope", speedscope_folder, speedscope, faults_in_speedscope),
        ("speedscope", speedscope_folder, folded, faults_in_speedscope),
        ("perfetto", perfetto_folder, chrome, faults_in_perfetto),
    ):
        form = writer.__name__.rpartition(".")[2]
        ours = [(title, frames) for title, frames in cases if frames.trees or writer is chrome]
        if writer is folded:  # speedscope takes whole numbers only, and the command warns of it
            ours = [(title, frames) for title, frames in ours if _is_whole(frames)]
        texts = ["".join(writer.write(frames)) for _, frames in ours]
        wrong = 0
        for (title, frames), read in zip(ours, read_by(reader, folder, texts), strict=True):
            found = [read["error"]] if "error" in read else list(faults(frames, form, read))
            if found:
                wrong += 1
                print(f"  {title}: {'; '.join(found[:3])}")
        print(f"{form} in {reader}: {len(ours) - wrong} of {len(ours)} read as written")
        failed += wrong
    return int(failed > 0)


def read_by(reader: str, folder: str, texts: list[str]) -> list[Reading]:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, str(number)) for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, "utf-8")
        command = ["node", Path(__file__).with_name("export_readers.mjs"), reader, folder, *files]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in printed.splitlines()]


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    sys.exit(main(*sys.argv[1:]))
