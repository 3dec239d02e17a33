"""Parses what GNU time prints, by default and with -v."""

import re
from collections.abc import Iterator

from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.text_helpers import decimal
from ctview.parsers.totals.build import RunTotals, Total, profile_of
from ctview.parsers.totals.counter_lines import possible_numbers

_SECONDS = r"\d{1,12}[.,]\d\d"
_CLOCK = r"\d{1,9}:\d\d(?::\d\d|[.,]\d\d)"
_COUNT = r"\d{1,3}(?:[,.' ]\d{3}){1,6}|\d{1,20}"
# The program's last output may stand before it on the same line.
_TIMES = re.compile(
    rf"(?<!\d)(?P<user>\d++[.,]\d\d)user\s++(?P<system>{_SECONDS})system\s++"
    rf"(?P<wall>{_CLOCK})elapsed\s++(?P<percent>\d{{1,20}}|\?)%CPU"
)
_OTHER_FIGURES = (
    re.compile(r"(?<!\d)(?P<peak_memory>\d{1,20})maxresident\)"),
    re.compile(r"(?<!\d)(?P<bytes_read>\d{1,20})inputs\+(?P<bytes_written>\d{1,20})outputs"),
    re.compile(r"\((?P<major_faults>\d{1,20})major\+(?P<minor_faults>\d{1,20})minor\)"),
)
_TICK = 0.01  # seconds; GNU time truncates times to this
_MOST_CPUS = 99  # assumed limit for a run that is too short to have a %CPU
_MOST_LINES = 3  # after the first, where a mailer wrapped the default form
_LABELS = {
    "User time (seconds)": ("user", _SECONDS),
    "System time (seconds)": ("system", _SECONDS),
    "Elapsed (wall clock) time (h:mm:ss or m:ss)": ("wall", _CLOCK),
    "Maximum resident set size (kbytes)": ("peak_memory", _COUNT),
    "Major (requiring I/O) page faults": (MAJOR_FAULTS, _COUNT),
    "Minor (reclaiming a frame) page faults": (MINOR_FAULTS, _COUNT),
    "Voluntary context switches": ("voluntary_switches", _COUNT),
    "Involuntary context switches": ("involuntary_switches", _COUNT),
    "File system inputs": ("bytes_read", _COUNT),
    "File system outputs": ("bytes_written", _COUNT),
}
_BYTES_IN_ONE = {"peak_memory": 1024, "bytes_read": 512, "bytes_written": 512}
_ENDING = re.compile(r"Command (?:exited with non-zero status|terminated by (signal)) (\d{1,3})$")
_COMMAND = 'Command being timed: "'


def parse(source: Input) -> Profile:
    runs = [run for run in _runs(source) if run.totals]
    for run in runs:
        run.add_cpu_time()
    return profile_of("gnu-time", runs, source)


def _runs(source: Input) -> Iterator[RunTotals]:
    run, status = RunTotals(), None  # a failure is printed before the figures
    last_line = 0  # of the default form's figures
    for number, raw in source.lines():
        line = " ".join(raw.split())
        label, _, figure = line.partition(": ")
        metric, pattern = _LABELS.get(label, ("", ""))
        times = _TIMES.search(line) if "elapsed" in line else None
        if times or _COMMAND in line or metric in run.totals or (metric and last_line):
            yield run
            command = line.partition(_COMMAND)[2].removesuffix('"')
            run = RunTotals(command or None, exit_status=status, line=number)
            status, last_line = None, 0
        if times:
            last_line = number + _MOST_LINES
            _add_times(run, times, f"{source.name}:{number}")
        if number <= last_line:
            for match in filter(None, (figures.search(line) for figures in _OTHER_FIGURES)):
                _add_figures(run, match.groupdict())
        if metric:
            run.line = run.line or number
            value = re.match(rf"(?:{pattern})(?![.,:]?\d)", figure)
            if value and (raw.endswith("\n") or pattern != _COUNT):
                _add_figures(run, {metric: value[0]})
            else:
                cause = (
                    "in GNU time's output, this value is malformed or may be cut short, and is "
                    "left out"
                )
                run.warnings.append(f"{source.name}:{number}: {cause}")
        elif label == "Percent of CPU this job got":
            run.cpu_percent = figure.removesuffix("%")
        elif label == "Exit status" and re.fullmatch("[0-9]{1,3}", figure):
            run.exit_status = run.exit_status or int(figure) % 256  # it is 0 after a signal
        elif ending := _ENDING.search(line):
            status = -(int(ending[2]) % 256) if ending[1] else int(ending[2]) % 256
    yield run


def _add_times(run: RunTotals, times: re.Match[str], position: str) -> None:
    """Adds the user, system and wall times from GNU time's default format to the run.

    The measured program's output may end in digits that run into the user time. The printed %CPU is
    used to work out which digits belong to the time.
    """
    _add_figures(run, {"system": times["system"], "wall": times["wall"]})
    run.cpu_percent = percent = times["percent"]
    wall, system = run.totals["wall"].value, run.totals["system"].value
    longest_wall = wall + (1 if times["wall"].count(":") == 2 else _TICK)
    least_cpu, most_cpu = 0.0, longest_wall * _MOST_CPUS
    if percent != "?":
        least_cpu, most_cpu = wall * int(percent) / 100, longest_wall * (int(percent) + 1) / 100
    readings = possible_numbers(times["user"])
    fitting = [
        user for user in readings if least_cpu - 3 * _TICK <= decimal(user) + system <= most_cpu
    ]
    user = (fitting or readings)[0]
    _add_figures(run, {"user": user})
    if len(fitting) > 1:
        problem = f"may also be {' or '.join(fitting[1:])} s"
    elif not fitting and len(readings) > 1:
        problem = "does not fit the elapsed time and %CPU"
    else:
        return
    run.warnings.append(
        f"{position}: the user time of {user} s {problem}; digits that the program printed may "
        "have run into this number; use `time -o FILE` to write the times to a separate file"
    )


def _add_figures(run: RunTotals, figures: dict[str, str]) -> None:
    for metric, figure in figures.items():
        if metric in ("user", "system", "wall"):
            seconds = 0.0
            for part in figure.replace(",", ".").split(":"):
                seconds = 60 * seconds + float(part)
            run.totals[metric] = Total(round(seconds, 2), "seconds")
            continue
        count = int(re.sub(r"\D", "", figure))
        if metric not in _BYTES_IN_ONE:
            run.totals[metric] = Total(count)
        elif count or metric != "peak_memory":  # old kernels did not measure the peak
            run.totals[metric] = Total(count * _BYTES_IN_ONE[metric], "bytes")
