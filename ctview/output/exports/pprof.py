"""Writes a profile as pprof's gzipped protocol buffer, with every metric that can be summed."""

import zlib
from collections.abc import Iterable, Iterator
from math import isclose

from ctview.model.costs import is_peak
from ctview.model.errors import CtviewError
from ctview.model.pprof_schema import new_message
from ctview.model.profile import Profile
from ctview.output.exports.frames import NO_ENTRY, Frames

# pprof's values are integers, so seconds and percentages are written in smaller units.
_UNITS = {"seconds": ("nanoseconds", 1e9), "bytes": ("bytes", 1), "percent": ("ppm", 1e4)}
_LARGEST = 2**63 - 1
_MOST_SAMPLES = 20_000  # held in memory; pprof sums samples that have the same stack


def write(shown: Frames) -> Iterator[bytes]:
    """Returns the pprof file in chunks. The metric of `shown` becomes pprof's default."""
    profile, chosen = shown.profile, []
    for metric in profile.metrics:
        if metric == shown.metric:
            chosen.append(shown)
        elif not is_peak(metric):
            frames = Frames(profile, metric, with_lines=True)
            adds_up = isclose(frames.total, profile.total.get(metric, frames.total), rel_tol=0.01)
            if frames.trees and adds_up:
                chosen.append(frames)
    for frames in chosen:
        if frames.total * _unit_of(frames)[1] >= _LARGEST:
            raise CtviewError(f"{frames.metric} is too large for pprof; use --to speedscope")
    return _gzipped(_Writer(profile, chosen).messages(shown.metric))


def _unit_of(frames: Frames) -> tuple[str, float]:
    return _UNITS.get(frames.unit, ("count", 1))


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=3, wbits=31)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


class _Writer:
    """Writes a pprof profile as several protobuf messages, which merge when concatenated."""

    def __init__(self, profile: Profile, metrics: list[Frames]) -> None:
        self._profile, self._metrics, self._message = profile, metrics, new_message()
        self._strings = {"": 0}
        self._functions: dict[tuple[str, str, int], int] = {}
        self._locations: dict[tuple[str, int, int], int] = {}
        self._samples: dict[tuple[int, ...], list[int]] = {}  # by stack, a value for each metric

    def messages(self, default_metric: str) -> Iterator[bytes]:
        message = self._message
        message.mapping.add(id=1, has_functions=True)  # or pprof would look for a program
        for frames in self._metrics:
            unit = self._string(_unit_of(frames)[0])
            message.sample_type.add(type=self._string(frames.metric), unit=unit)
        message.default_sample_type = self._string(default_metric)
        message.duration_nanos = min(round((self._profile.elapsed or 0) * 1e9), _LARGEST)
        for column, frames in enumerate(self._metrics):
            exact, written, factor = 0.0, 0, _unit_of(frames)[1]
            for stack, own in self._stacks(frames):
                exact += own * factor  # the rounding error is carried to the next sample
                if value := round(exact) - written:
                    written += value
                    self._samples.setdefault(stack, [0] * len(self._metrics))[column] += value
                    if len(self._samples) >= _MOST_SAMPLES:
                        yield self._flushed()
        self._message.string_table.extend(text.encode(errors="replace") for text in self._strings)
        yield self._flushed()

    def _flushed(self) -> bytes:
        """Serializes the current message with the samples so far, and starts a new message."""
        message, self._message = self._message, new_message()
        for stack, values in self._samples.items():
            message.sample.add(location_id=stack, value=values)
        self._samples.clear()
        return bytes(message.SerializeToString())

    def _stacks(self, frames: Frames) -> Iterator[tuple[tuple[int, ...], float]]:
        """Yields (location ids, self cost) for each call stack that has a cost.

        The ids are pprof's, and are ordered from the innermost frame outward.
        """
        views = self._profile.entries.view
        # For each depth: the stack above it, and the name and entry of its innermost function.
        levels: list[tuple[tuple[int, ...], tuple[str, int]]] = [((), ("", NO_ENTRY))]
        for depth, name, entry, own in frames.under_units():
            stack, function = levels[depth]
            if stack and entry != NO_ENTRY and views[entry] == "lines":
                stack = (self._location(*function, entry), *stack[1:])
            else:
                stack, function = (self._location(name, entry, NO_ENTRY), *stack), (name, entry)
            levels[depth + 1 :] = [(stack, function)]
            if own:
                yield stack, own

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
