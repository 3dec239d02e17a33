"""Makes a table of the running processes that ctview can attach to and profile."""

from ctview.analysis.tables.sheet import Column, Sheet


def running_processes() -> Sheet:
    """Returns a table of the processes that can be attached to, the busiest first.

    It blocks briefly, to measure their CPU and page fault rates.
    """
    from ctview.live.processes import list_processes  # psutil

    listed = list_processes()
    stats, rates = [process.stat for process, _ in listed], [rate for _, rate in listed]
    columns = [
        Column("CPU %", "count", [round(100 * rate.cpu) for rate in rates]),
        Column("faults/s", "count", [rate.minor + rate.major for rate in rates]),
        Column("RSS", "bytes", [stat.rss for stat in stats]),
        Column("CPU time", "seconds", [stat.own.cpu for stat in stats]),
        Column("minor faults", "count", [stat.own.minor for stat in stats]),
        Column("major faults", "count", [stat.own.major for stat in stats]),
    ]
    names = [
        f"{process.stat.pid} {process.user} {' '.join(process.arguments) or process.name}"
        for process, _ in listed
    ]
    return Sheet("process", names, columns, [stat.pid for stat in stats], shortens=False)
