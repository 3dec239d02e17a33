"""Parses pprof's protocol buffer, which Go, gperftools' pprof and many other profilers write."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.pprof_schema import new_message
from ctview.model.profile import Profile
from ctview.model.stacks import INLINED
from ctview.parsers.input import Input
from ctview.parsers.perf.naming import Functions
from ctview.parsers.profile_helpers import line_entry
from ctview.source.demangle import demangle

_DAMAGED = "the pprof profile is cut short or damaged"
_LAST_LINE = 2**31 - 1
# Maps each spelling of a pprof unit to ctview's unit, and to the divisor that converts to it.
_UNITS = {
    spelling: (unit, divisor)
    for spellings, unit, divisor in (
        ("nanosecond ns", "seconds", 1e9),
        ("microsecond us μs µs", "seconds", 1e6),
        ("millisecond ms", "seconds", 1e3),
        ("second sec s", "seconds", 1),
        ("minute min", "seconds", 1 / 60),
        ("hour hr", "seconds", 1 / 3600),
        ("byte b", "bytes", 1),
        ("kilobyte kbyte kb", "bytes", 2**-10),
        ("megabyte mbyte mb", "bytes", 2**-20),
        ("gigabyte gbyte gb", "bytes", 2**-30),
        ("ppm", "percent", 1e4),
    )
    for spelling in spellings.split()
}
_CLOCKS = ("cpu", "wall", "user", "system")


class _Metric(NamedTuple):
    column: int
    name: str
    divisor: float


class _Frame(NamedTuple):
    function: str
    file: str | None = None
    start_line: int = 0
    line: int = 0
    binary: str = ""  # only where the function is unknown
    is_inlined: bool = False


def parse(source: Input) -> Profile:
    message = new_message()
    try:
        message.ParseFromString(source.data())
        if source.warnings:  # the compressed data ends early
            raise ParseError(source.name, _DAMAGED)
        return _Reader(source.name, message).profile()
    except (DecodeError, KeyError) as error:  # an id or an index refers to nothing
        raise ParseError(source.name, _DAMAGED) from error


class _Reader:
    def __init__(self, name: str, message: Any) -> None:
        self._name, self._message = name, message
        self._builder = ProfileBuilder("pprof")
        self._nameless = Functions(self._builder)
        self._strings = dict(enumerate(s.decode(errors="replace") for s in message.string_table))
        self._functions = {function.id: function for function in message.function}
        self._locations = {location.id: location for location in message.location}
        self._binaries = {mapping.id: mapping.filename for mapping in message.mapping}
        self._function_rows: dict[tuple[str, str | None], int] = {}
        self._frames, self._rows = cache(self._frames_at), cache(self._rows_of)
        self._rows_at = cache(self._location_rows)

    def profile(self) -> Profile:
        builder, message = self._builder, self._message
        if self._strings[0] or not message.sample_type:
            raise ParseError(self._name, _DAMAGED)
        unit = builder.add_unit(None, {})
        sums = self._sums_by_node(unit)
        if not sums:
            raise ParseError(self._name, "the pprof profile has no samples")
        metrics = self._metrics(list(sums.values()))
        for node, values in sums.items():
            costs = {name: values[column] / divisor for column, name, divisor in metrics}
            builder.stacks.charge(node, costs)
        for column, name, divisor in metrics:
            builder.unit(unit).total[name] = sum(row[column] for row in sums.values()) / divisor
        if not self._function_rows:
            builder.warn(
                f"{self._name}: the profile has addresses but no function names; add them with: "
                "pprof -proto -output named.pb.gz PROGRAM FILE"
            )
        profile = builder.build()
        default = self._strings[message.default_sample_type]
        types = [self._strings[sample_type.type] for sample_type in message.sample_type]
        profile.first_metric = next(
            (metric.name for metric in metrics if types[metric.column] == default), metrics[-1].name
        )
        if message.duration_nanos > 0 and "wall" not in profile.metrics:
            profile.elapsed = message.duration_nanos / 1e9
        return profile

    def _sums_by_node(self, unit: int) -> dict[int, list[int]]:
        """Adds each pprof sample's stack to the profile's stack tree, and sums the samples' values.

        Returns a map from stack node id to the sums, one for each pprof sample type.
        """
        width, is_dropped = len(self._message.sample_type), self._drop_rule()
        sums: dict[int, list[int]] = {}
        for sample in self._message.sample:
            values, locations = sample.value[:], sample.location_id[:][::-1]
            if len(values) != width:
                raise ParseError(self._name, _DAMAGED)
            if not any(values):
                continue
            if is_dropped:
                frames = [frame for id in locations for frame in self._frames(id)]
                frames = _pruned(frames, is_dropped)
                rows = [row for frame in frames for row in self._rows(frame)]
            else:
                rows = [row for id in locations for row in self._rows_at(id)]
            node = self._builder.stacks.node(unit, rows or [self._nameless.entry("")])
            if node in sums:
                values = [a + b for a, b in zip(sums[node], values, strict=True)]
            sums[node] = values
        return sums

    def _metrics(self, sums: list[list[int]]) -> list[_Metric]:
        metrics: list[_Metric] = []
        for column, sample_type in enumerate(self._message.sample_type):
            name, spelling = self._strings[sample_type.type], self._strings[sample_type.unit]
            key = spelling.lower()
            conversion = _UNITS.get(key) or _UNITS.get(key.removesuffix("s"))
            unit, divisor = conversion or ("count", 1)
            name = name or spelling or "samples"
            if name in _CLOCKS and unit != "seconds":
                name = f"{name}_{spelling or 'count'}"
            if any(name == metric.name for metric in metrics):
                name = f"{name}_{column + 1}"
            if any(values[column] < 0 for values in sums):
                self._builder.warn(
                    f"{self._name}: the metric {name} has negative values, and is left out"
                )
            else:
                self._builder.declare(name, unit)
                metrics.append(_Metric(column, name, divisor))
        if not metrics:
            cause = (
                "this is the difference of two profiles; give the two original profiles to "
                "ctview diff"
            )
            raise ParseError(self._name, cause)
        return metrics

    def _frames_at(self, location_id: int) -> list[_Frame]:
        """Returns the frames of a pprof location: its function, then the calls inlined into it."""
        location, strings = self._locations[location_id], self._strings
        binary = strings[self._binaries.get(location.mapping_id, 0)]
        frames: list[_Frame] = []
        for line in reversed(location.line):
            function = self._functions[line.function_id]
            name = strings[function.name] or strings[function.system_name]
            start, number = (
                n if 0 < n <= _LAST_LINE else 0 for n in (function.start_line, line.line)
            )
            file = strings[function.filename] or None
            frames.append(_Frame(name, file, start, number, "" if name else binary, bool(frames)))
        return frames or [_Frame("", binary=binary)]

    def _location_rows(self, location_id: int) -> list[int]:
        return [row for frame in self._frames(location_id) for row in self._rows(frame)]

    def _rows_of(self, frame: _Frame) -> list[int]:
        builder, file = self._builder, frame.file
        if not frame.function:
            function = self._nameless.entry("", frame.binary)
        elif (frame.function, file) in self._function_rows:
            function = self._function_rows[frame.function, file]
        else:
            name = demangle(frame.function)
            function = builder.entry("functions", name, file=file, line=frame.start_line)
            self._function_rows[frame.function, file] = function
        rows = [function + INLINED if frame.is_inlined else function]
        if file and frame.line:
            rows.append(line_entry(builder, file, frame.line))
        return rows

    def _drop_rule(self) -> Callable[[str], bool] | None:
        """Returns a predicate for the functions that the profile's `drop_frames` hides, or None.

        Profiles use this to hide the internals of an allocator, for example.
        """
        drop = self._strings[self._message.drop_frames]
        keep = self._strings[self._message.keep_frames]
        if not drop:
            return None
        dropped, kept = _simple_pattern(drop), _simple_pattern(keep)
        if not (dropped and kept):
            self._builder.warn(
                f"{self._name}: ignored the drop_frames pattern, which is too complex or invalid; "
                "the functions that this pprof profile asks to hide are shown"
            )
            return None

        @cache
        def is_dropped(function: str) -> bool:
            name = demangle(function).removeprefix(".")
            name = re.split(r"(?<!operator)\((?!anonymous namespace\))", name, maxsplit=1)[0][:500]
            return bool(dropped.fullmatch(name) and not kept.fullmatch(name))

        return is_dropped


def _simple_pattern(pattern: str) -> re.Pattern[str] | None:
    """Compiles a regex from a pprof file, or returns None if it is invalid or could be very slow.

    pprof's regex engine never backtracks, but Python's does.
    """
    bare = re.sub(r"\\.|\[[^\]\[\\]*+\]", "x", pattern)
    if re.search(r"\)[*+]|[{\[]|\(\?(?!:)", bare):
        return None
    depth, choices = 0, 0  # an estimate of the bits of choice in one top-level alternative
    for character in bare:
        depth += (character == "(") - (character == ")")
        if character == "|" and not depth:
            choices = 0
        elif character in "|?*+":
            choices += 8 if character in "*+" else 1
        if choices > 20:
            return None
    try:
        return re.compile(pattern)
    except (re.error, RecursionError):
        return None


def _pruned(frames: list[_Frame], is_dropped: Callable[[str], bool]) -> list[_Frame]:
    """Applies pprof's `drop_frames` rule to a stack, and returns the frames that remain.

    `frames` starts with the outermost frame. The first frame that `is_dropped` matches is removed,
    along with all later frames. Like pprof, this ignores matches until it has seen one frame that
    does not match.
    """
    has_caller = False
    for depth, frame in enumerate(frames):
        if not (frame.function and is_dropped(frame.function)):
            has_caller = True
        elif has_caller:
            return frames[:depth]
    return frames
