"""Writes pprof's gzipped protocol buffer, with every metric that adds up."""

import gzip
from collections.abc import Iterator
from math import isclose

from ctview.model.costs import is_peak
from ctview.model.errors import CtviewError
from ctview.model.pprof_schema import new_message
from ctview.model.profile import Profile
from ctview.output.exports.frames import NO_ENTRY, Frames

# pprof's values are whole numbers, so these units are written in a finer one.
_UNITS = {"seconds": ("nanoseconds", 1e9), "bytes": ("bytes", 1), "percent": ("ppm", 1e4)}
_LARGEST = 2**63 - 1


def write(profile: Profile, default_metric: str) -> bytes:
    """Returns the file. pprof shows `default_metric` unless it is given -sample_index."""
    writer = _Writer(profile)
    for metric in profile.metrics:
        if not is_peak(metric):
            frames = Frames(profile, metric, with_lines=True)
            adds_up = isclose(frames.total, profile.total.get(metric, frames.total), rel_tol=0.01)
            if metric == default_metric or (frames.trees and adds_up):
                writer.add_metric(frames)
    return gzip.compress(writer.encoded(default_metric), compresslevel=6, mtime=0)


class _Writer:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._message = profile, new_message()
        self._strings = {"": 0}
        self._functions: dict[tuple[str, str, int], int] = {}
        self._locations: dict[tuple[str, int, int], int] = {}
        self._samples: dict[tuple[int, ...], dict[int, int]] = {}  # by stack, then by column
        self._message.mapping.add(id=1, has_functions=True)  # or pprof would look for a program

    def add_metric(self, frames: Frames) -> None:
        unit, factor = _UNITS.get(frames.unit, ("count", 1))
        if frames.total * factor >= _LARGEST:
            raise CtviewError(f"{frames.metric} is too large for pprof; use --to speedscope")
        column = len(self._message.sample_type)
        self._message.sample_type.add(type=self._string(frames.metric), unit=self._string(unit))
        exact, written = 0.0, 0
        for stack, own in self._stacks(frames):
            exact += own * factor  # what one sample rounds off goes to the next
            value, written = round(exact) - written, round(exact)
            if value:
                values = self._samples.setdefault(stack, {})
                values[column] = values.get(column, 0) + value

    def encoded(self, default_metric: str) -> bytes:
        message = self._message
        columns = range(len(message.sample_type))
        for stack, values in self._samples.items():
            message.sample.add(location_id=stack, value=[values.get(n, 0) for n in columns])
        message.default_sample_type = self._string(default_metric)
        message.duration_nanos = min(round((self._profile.elapsed or 0) * 1e9), _LARGEST)
        message.string_table.extend(text.encode(errors="replace") for text in self._strings)
        return bytes(message.SerializeToString())

    def _stacks(self, frames: Frames) -> Iterator[tuple[tuple[int, ...], float]]:
        """Yields the locations of each stack that has a self cost, innermost first."""
        views = self._profile.entries.view
        callers: list[tuple[str, int]] = []  # the frames without the source lines
        locations: list[int] = []
        heights: list[int] = []  # for each depth, how many callers reach down to it
        innermost: list[int] = []  # for each depth, the location of the last of those
        for depth, name, entry, own in frames.under_units():
            height = heights[depth - 1] if depth else 0
            del callers[height:], locations[height:]
            if height:
                locations[-1] = innermost[depth - 1]
            if height and entry != NO_ENTRY and views[entry] == "lines":
                locations[-1] = self._location(*callers[-1], entry)
            else:
                callers.append((name, entry))
                locations.append(self._location(name, entry, NO_ENTRY))
            heights[depth:], innermost[depth:] = [len(callers)], [locations[-1]]
            if own:
                yield tuple(reversed(locations)), own

    def _location(self, name: str, entry: int, line_entry: int) -> int:
        key = name, entry, line_entry
        if key not in self._locations:
            entries, file, start, line = self._profile.entries, "", 0, 0
            if entry != NO_ENTRY:
                file, start = entries.file[entry] or "", entries.line[entry]
            # In pprof a line is always in the file of its function.
            if line_entry != NO_ENTRY and file in ("", entries.file[line_entry]):
                file, line = entries.file[line_entry] or "", entries.line[line_entry]
            self._locations[key] = len(self._locations) + 1
            location = self._message.location.add(id=self._locations[key], mapping_id=1)
            location.line.add(function_id=self._function(name, file, start), line=line)
        return self._locations[key]

    def _function(self, name: str, file: str, start_line: int) -> int:
        key = name, file, start_line
        if key not in self._functions:
            self._functions[key] = len(self._functions) + 1
            # With no system name, pprof leaves parameters and template arguments in the name.
            self._message.function.add(
                id=self._functions[key],
                name=self._string(name),
                filename=self._string(file),
                start_line=start_line,
            )
        return self._functions[key]

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))
