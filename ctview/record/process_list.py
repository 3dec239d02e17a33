"""The processes that can be attached to."""

from ctview.analysis.tables.sheet import Column, Sheet


def running_processes() -> Sheet:
    from ctview.live.processes import list_processes

    found = list_processes()
    columns = [
        Column("minor faults", "count", [each.minor_faults for each in found]),
        Column("RSS", "bytes", [each.rss for each in found]),
        Column("CPU", "seconds", [each.cpu for each in found]),
        Column("major faults", "count", [each.major_faults for each in found]),
    ]
    names = [f"{each.pid} {each.user} {each.arguments or each.command}" for each in found]
    return Sheet("process", names, columns, [each.pid for each in found], shortens=False)
