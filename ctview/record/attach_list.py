"""Makes the table of processes that can be attached to."""

from ctview.analysis.tables.sheet import Column, Sheet


def running_processes() -> Sheet:
    """Returns the table, the busiest process first. Measuring the rates takes a moment."""
    from ctview.live.processes import list_processes  # psutil

    listed = list_processes()
    stats, rates = [each.stat for each, _ in listed], [rate for _, rate in listed]
    columns = [
        Column("CPU %", "count", [round(100 * each.cpu) for each in rates]),
        Column("faults/s", "count", [each.minor + each.major for each in rates]),
        Column("RSS", "bytes", [each.rss for each in stats]),
        Column("CPU time", "seconds", [each.own.cpu for each in stats]),
        Column("minor faults", "count", [each.own.minor for each in stats]),
        Column("major faults", "count", [each.own.major for each in stats]),
    ]
    names = [f"{p.stat.pid} {p.user} {' '.join(p.arguments) or p.name}" for p, _ in listed]
    return Sheet("process", names, columns, [each.pid for each in stats], shortens=False)
