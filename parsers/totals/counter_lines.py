"""Parses one counter line of `perf stat`, in the table format, as CSV (-x) or as JSON (-j)."""

import re
from math import isclose
from typing import NamedTuple

from ctview.parsers.text_helpers import decimal


class EventCount(NamedTuple):
    """One count that `perf stat` printed for an event.

    It covers one interval, and one CPU, core or thread, if perf was told to report them separately.
    """

    event: str
    value: float | None  # None if it was not counted
    unit: str
    time: float | None = None  # the end of its interval
    place: str = ""  # such as `CPU0`, `S0-D0-C1` or a thread
    cgroup: str = ""
    running: float = 1.0  # the share of the time in which it counted; perf scales the value up
    error: float | None = None  # the standard error of the mean of several runs, as a share
    is_supported: bool = True

    @property
    def is_of_cpus(self) -> bool:
        return bool(re.fullmatch(rf"CPU\d+|{_CPU_GROUP}", self.place))


_ABSENT = r"<not (?:counted|supported)>"
_DECIMAL = r"\d{1,20}(?:[.,]\d{1,9})?"
_GROUPED = r"\d{1,4}(?:[,.'’]\d{2,4}| \d{3}){1,9}?(?:[.,]\d{1,9})?"
_TIME = r"\d{1,9}\.\d{9}"
_CPU_GROUP = r"[SN]\d{1,4}(?:-[A-Z]{1,3}\d{1,5}){0,4}"  # the number of its CPUs follows it
_ROW = re.compile(
    rf"(?:(?P<time>{_TIME}) )?"
    rf"(?:(?P<group>{_CPU_GROUP}) \d++ |(?P<place>CPU\d++|[^\s#].{{0,30}}?-\d++) )?"
    rf"(?P<value>{_ABSENT}|{_DECIMAL}|{_GROUPED}) (?P<words>[A-Za-z][^#(\[]*+)(?P<tail>.*)"
)
_EVENT = re.compile(
    r"(?:cycles|instructions|branches|faults|cs|migrations|slots|r[0-9a-f]{2,16})(?::\w++)?"
    r"|[A-Za-z]\w*+[-_./:]\S*[\w/]|[A-Za-z0-9]++_\w++"
)
_RUNNING = re.compile(r"[(\[] ?(\d{1,3}[.,]\d\d)%[)\]]")
ERROR = re.compile(r"\( ?\+- ?(\d{1,5}[.,]\d\d)% ?\)")
_SEPARATED = {
    separator: re.compile(
        (
            rf"(?:(?P<time>{_TIME})~|(?P<summary>summary)~)?"
            rf"(?:(?P<group>{_CPU_GROUP})~\d++~|(?P<place>CPU\d++|[^~]{{1,30}}-\d++)~)?"
            rf"(?P<value>{_ABSENT}|{_DECIMAL})~(?P<unit>[A-Za-z]*+)~"
            r"(?P<event>[\w.-]++/[^/\s]*+/\w*+|[A-Za-z][^~]*+)~(?:(?P<cgroup>[^~\d][^~]*+|)~)??"
            rf"(?:(?P<error>{_DECIMAL})%~)?\d++~(?P<running>\d{{1,3}}[.,]\d\d)(?:~|$)"
        ).replace("~", re.escape(separator))
    )
    for separator in ",;|\t"
}
# Some releases, and all in a locale with a decimal comma, write what is not quite JSON.
_JSON_FIELD = re.compile(r'"([a-z-]++)" ?: ?(?:"([^"]*+)"|(\d++(?:[.,]\d++)?))')
# With -x, the first line may follow the program's last output.
_LEADING_CLOCK = re.compile(
    r"(?<!\d)(\d++[.,]\d\d)([,;|\t])msec\2(?:task|cpu)-clock[:\w]*+\2(?:[\d.,]++%\2)?(\d{1,20})\2"
)
_MOST_DIGITS = 12
_JSON_PLACES = ("core", "cache", "cluster", "die", "socket", "node", "thread")


def possible_numbers(figure: str) -> list[str]:
    """Returns the possible readings of a number that may start with stray digits, longest first.

    For example, `120.50` gives `120.50`, `20.50` and `0.50`. Stray digits appear when the measured
    program's output ends in digits with no newline, and a measurement is printed right after it.
    """
    whole = len(re.split("[.,]", figure)[0])
    starts = range(max(0, whole - _MOST_DIGITS), whole)
    return [figure[start:] for start in starts if figure[start] != "0" or start == whole - 1]


def counter_of(raw: str) -> EventCount | None:
    """Parses a line of `perf stat`. Returns None if the line has no counter or is truncated."""
    line = raw.strip()
    if '"counter-value"' in line:
        return _from_json(line)
    line = _without_program_output(line)
    for separator, pattern in _SEPARATED.items():
        if line.count(separator) >= 4:
            cells = (cell.strip('" ') for cell in line.split(separator))
            if fields := pattern.match(separator.join(cells)):
                return None if fields["summary"] else _from_fields(fields)
    row = _ROW.fullmatch(" ".join(line.split()))
    return _from_row(row) if row and (row["tail"] or raw.endswith("\n")) else None


def _without_program_output(line: str) -> str:
    """Removes the measured program's own output from the start of a `perf stat -x` line.

    That output may end in digits, which run into the counter's value. Only task-clock and cpu-clock
    lines can be repaired. For these events, the true value is close to the run time that perf
    prints later on the line.
    """
    clock = _LEADING_CLOCK.search(line) if "msec" in line else None
    if not clock or line[: clock.start()].rstrip().endswith(clock[2]):  # a time or a CPU leads
        return line
    milliseconds = int(clock[3]) / 1e6
    for figure in possible_numbers(clock[1]):
        if isclose(decimal(figure), milliseconds, rel_tol=0.01, abs_tol=0.01):
            return figure + line[clock.end(1) :]
    return line


def _from_row(row: re.Match[str]) -> EventCount | None:
    words, tail, unit = row["words"].split(), row["tail"], ""
    if len(words) > 1 and not _EVENT.fullmatch(words[0]):
        unit = words.pop(0)
    if len(words) > 2 or not (_EVENT.fullmatch(words[0]) or tail.startswith("#")):
        return None
    if tail.startswith("(msec)"):
        unit = "msec"
    running, error = _RUNNING.search(tail), ERROR.search(tail)
    device = re.match(r"\[[A-Za-z]\w*+\]", tail)  # with --no-merge
    return _counter(
        words[0],
        row["value"],
        unit,
        time=row["time"],
        place=(row["group"] or row["place"] or "") + (device[0] if device else ""),
        cgroup="".join(words[1:]),
        running=running[1] if running else None,
        error=error[1] if error else None,
    )


def _from_fields(fields: re.Match[str]) -> EventCount:
    return _counter(
        fields["event"],
        fields["value"],
        fields["unit"],
        time=fields["time"],
        place=fields["group"] or fields["place"] or "",
        cgroup=fields["cgroup"] or "",
        running=fields["running"],
        error=fields["error"],
    )


def _from_json(line: str) -> EventCount | None:
    fields = {key: text or number for key, text, number in _JSON_FIELD.findall(line)}
    value = fields.get("counter-value", "")
    numbers = [fields.get("interval", "0"), fields.get("variance", "0")]
    numbers.append(fields.get("pcnt-running", ""))
    if not (fields.get("event") and re.fullmatch(f"{_ABSENT}|{_DECIMAL}", value)):
        return None
    if not ("}" in line and all(re.fullmatch(_DECIMAL, number) for number in numbers)):
        return None
    place = next((fields[key] for key in _JSON_PLACES if key in fields), "")
    return _counter(
        fields["event"],
        re.sub(r"[.,]0{6}$", "", value),  # even a count has decimals here
        fields.get("unit", ""),
        time=fields.get("interval"),
        place=f"CPU{fields['cpu']}" if "cpu" in fields else place,
        cgroup=fields.get("cgroup", ""),
        running=fields["pcnt-running"],
        error=fields.get("variance"),
    )


def _counter(
    event: str,
    figure: str,
    unit: str,
    *,
    time: str | None,
    place: str,
    cgroup: str,
    running: str | None,
    error: str | None,
) -> EventCount:
    # In any locale, groups have three or four digits, and perf prints two or six decimals.
    decimals = r"\d+" if unit == "msec" else r"\d{1,2}|\d{5,}"
    parts = re.fullmatch(rf"(.*)[.,]({decimals})", figure)
    whole, fraction = parts.groups() if parts else (figure, "0")
    value = None if figure[0] == "<" else float(re.sub(r"\D", "", whole) + "." + fraction)
    if not unit and re.match(r"(?:task|cpu)-clock", event):  # old releases, and some new ones
        unit = "msec" if parts else "ns"
    return EventCount(
        event,
        value,
        unit,
        decimal(time) if time else None,
        place,
        cgroup,
        decimal(running) / 100 if running else 1.0,
        decimal(error) / 100 if error else None,
        "supported" not in figure,
    )
