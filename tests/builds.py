"""Recordings of builds, made by hand."""

from ctview.analysis.build.critical_path import mark_critical_path
from ctview.model.builder import ProfileBuilder
from ctview.model.fingerprint import Fingerprint
from ctview.model.timeline import RSS, Timeline

MIB = 1 << 20


def recording(jobs, needs=None, *, other=(), other_cpu=0.01, **fields):
    """From {name: (start, end, facts)}. With `needs`, {name: names}, it has a critical path."""
    builder = ProfileBuilder("record")
    builder.declare("peak_memory", "bytes")
    units = {}
    for name, (start, end, *facts) in jobs.items():
        total = {"cpu": end - start, "wall": end - start, "peak_memory": 12 * MIB * (end - start)}
        facts = {"kind": "link" if name[:3] == "ld " else "compile", "status": "ok"} | dict(*facts)
        row = builder.entry("files", name)
        units[name] = builder.unit(builder.add_unit(name, total, row=row, facts=facts))
        units[name].start, units[name].end = start, end
    row = builder.entry("files", "(other)")
    builder.add_unit("(other)", {"cpu": other_cpu}, row=row, facts=dict(other))
    if needs is not None:
        mark_critical_path(units, needs, "files")
    profile = builder.build()
    profile.first_metric, profile.overall = "cpu", Timeline(0, "")
    profile.elapsed, profile.exit_status = max(unit.end for unit in units.values()), 0
    for second in range(1, int(profile.elapsed) + 1):
        running = (unit for unit in units.values() if unit.start <= second - 0.5 <= unit.end)
        profile.overall.append(second - 0.5, {RSS: sum(u.total["peak_memory"] for u in running)})
    for name, value in fields.items():
        setattr(profile, name, value)
    return profile


def troubled_build():
    """Two jobs at a time, of which one failed, one was killed and one was too short to measure."""
    jobs = {
        "a.c": (0, 4),
        "b.c": (0, 1, {"status": "failed", "partial": "peak_memory"}),
        "c.c": (1, 7, {"status": "killed"}),
        "d.c": (4, 7),
        "ld prog": (7, 8),
    }
    needs = {"ld prog": ["a.c", "d.c"], "c.c": []}
    return recording(jobs, needs, other={"missed_jobs": "1"}, exit_status=2, elapsed=8.5)


def fingerprinted(root="/main", edits=(), *, machine=1, count=10, flags="-O0"):
    """Compiles of a second each. `edits` is {unit: how many times its old work it now does}."""
    builder, edits = ProfileBuilder("record"), dict(edits)
    builder.declare("peak_memory", "bytes")
    for number in range(count):
        work, name = edits.get(number, 1), f"u{number}.cpp"
        total = {"cpu": work * machine, "minor_faults": 10_000 * work**0.8}
        total["peak_memory"] = 50 * MIB * work**0.6
        row = builder.entry("files", f"{root[1:]}/{name}", file=f"{root}/{name}")
        unit = builder.add_unit(f"{root[1:]}/{name}", total, row=row, facts={"kind": "compile"})
        builder.unit(unit).facts["compiler"] = "gcc"
        cost = {"cpu": work * machine / 2, "samples": 200 * work * machine}
        builder.add(
            builder.entry("templates", f"T{number}", file=f"{root}/t.h", line=7), unit, own=cost
        )
        digest = f"{number} {number in edits}"
        builder.unit(unit).fingerprint = Fingerprint(digest, "gcc 12", flags, 1000, 40, "values")
    total = {"cpu": 0.01 * machine, "minor_faults": 100}
    builder.add_unit("(other)", total, row=builder.entry("files", "(other)"))
    profile = builder.build()
    profile.first_metric, profile.exit_status = "cpu", 0
    return profile
