"""Samples GCC's compiler processes. A sample's weight is the CPU time since the previous sample."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ctview.live import procfs, yama
from ctview.live.gcc.memory import Memory, TornRead
from ctview.live.gcc.program import NEWEST_TESTED, GccExecutable, Unsupported
from ctview.live.gcc.reader import CompilerReader, LayoutUnknown
from ctview.live.gcc.rows import Rows, Stack
from ctview.model.bugs import note_bug
from ctview.model.builder import ProfileBuilder
from ctview.model.display import counted, share
from ctview.model.profile import NOTE

_MAX_SAMPLE_WEIGHT = 0.25  # CPU seconds that one sample may stand for
_MAX_FIRST_SAMPLE_WEIGHT = 0.01  # what came before the first is mostly start-up
_STARTED_BY = 0.25  # CPU seconds after which a layout that is still unknown is reported
_USUAL_UNNAMED_SHARE = 0.15  # of the CPU time: starting and ending, in short compiles
_ATTEMPTS = 3
_FALLBACK_ADVICE = (
    "The compiler's total time is still counted, and -ftime-report shows the time of each pass."
)


def is_compiler(comm: str) -> bool:
    """Returns whether a process name is cc1, cc1plus, f951 or lto1, including `lto1-wpa` etc."""
    return comm in ("cc1plus", "cc1", "f951") or comm.startswith("lto1")


@dataclass
class _Totals:
    samples: int = 0
    torn: int = 0
    cpu: float = 0.0
    nameless_cpu: float = 0.0
    saw_constexpr: bool = False


class GccSampler:
    """Samples all the GCC processes of a profiled build. Only one thread at a time may use it."""

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._rows, self._totals = Rows(builder), _Totals()
        self._programs: dict[tuple[int, ...], GccExecutable | str] = {}  # or why it is unreadable
        self._problems: dict[str, None] = {}

    def watch(self, pid: int, unit: int, *, late: bool = False) -> Compiler:
        """Starts sampling a GCC process. `unit` is the index of its build job in the profile.

        With `late`, the CPU time that the process has used so far is not counted.
        """
        return Compiler(self, pid, unit, late)

    def charge_helper(self, unit: int, name: str, cpu: float) -> None:
        """Adds the CPU seconds of a compiler driver, assembler or linker to the build job `unit`.

        The time appears under `name` in the profile's tables of phases and of passes.
        """
        rows = self._rows
        rows.charge(unit, (rows.add("phases", name), rows.add("passes", name)), cpu, 0)

    def settle(self) -> None:
        """Writes the samples taken since the last call into the profile builder."""
        self._rows.write()

    def summary(self) -> list[str]:
        """Returns warnings and notes on how reliable the sampled GCC figures are."""
        totals, sentences = self._totals, list(self._problems)
        if totals.samples:
            sentences.append(_reliability(totals))
        if totals.saw_constexpr:
            sentences.append(
                f"{NOTE}GCC's constexpr time is a lower bound: ctview sees the evaluation of "
                "constexpr function calls, but not of other constant expressions."
            )
        if self._rows.instances_left_out:
            sentences.append(
                f"{NOTE}There were too many instantiations to list each one. "
                "The templates view still includes the time of all of them."
            )
        return sentences

    def _program_of(self, pid: int) -> GccExecutable:
        status = os.stat(f"/proc/{pid}/exe")
        key = status.st_dev, status.st_ino, status.st_mtime_ns
        if key not in self._programs:
            try:
                self._programs[key] = GccExecutable.of(pid)
            except Unsupported as reason:
                self._programs[key] = str(reason)
        program = self._programs[key]
        if isinstance(program, str):
            raise Unsupported(program)
        if (program.version or 0) > NEWEST_TESTED:
            self._problems[
                f"GCC {program.version} is newer than {NEWEST_TESTED}, the last version that ctview"
                " was tested with. Some template, function or header names may be wrong."
            ] = None
        return program


class Compiler:
    """Samples one running GCC process. Errors in reading it become warnings, not exceptions."""

    def __init__(self, sampler: GccSampler, pid: int, unit: int, late: bool) -> None:
        self._sampler, self._pid, self._unit = sampler, pid, unit
        self._rows, self._totals = sampler._rows, sampler._totals
        self._cpu = 0.0  # its CPU clock at the last sample
        self._charged = 0.0
        self._max_weight = _MAX_SAMPLE_WEIGHT if late else _MAX_FIRST_SAMPLE_WEIGHT
        self._stack: Stack = ()
        self._watched_cpu = 0.0
        self._name = "a compiler"
        self._source: tuple[Memory, GccExecutable] | None = None
        self._reader: CompilerReader | None = None
        if late:
            with suppress(OSError, OverflowError):
                self._cpu = procfs.cpu_time(pid)
        try:
            self._open()
        except Exception as error:
            self._give_up(error)

    def doing(self, brief: Callable[[str], str] = str) -> str:
        """Describes what the compiler was doing at the last sample, such as "parsing a.h".

        `brief` is applied to shorten the name of the template, function or header.
        """
        return _describe_activity(self._rows, self._stack, brief)

    def sample(self) -> bool:
        """Takes one sample. Returns False once the process is gone."""
        try:
            now = procfs.cpu_time(self._pid)
        except (OSError, OverflowError):
            self._close()
            return False
        used = now - self._cpu
        if used <= 0:  # it is waiting, or the clock has not ticked
            return True
        self._cpu, weight = now, 0.0
        self._charged += used
        try:
            if stack := self._read(min(used, self._max_weight)):
                weight = min(used, self._max_weight)
                self._stack, self._max_weight = stack, _MAX_SAMPLE_WEIGHT
                self._totals.samples += 1
                self._totals.cpu += weight
                self._rows.charge(self._unit, stack, weight, 1)
        except Exception as error:  # a bug in ctview must not stop the recording
            self._give_up(error)
        self._charge_not_sampled(used - weight)
        return True

    def finish(self, cpu: float) -> None:
        """Stops sampling. `cpu` is the compile's total CPU seconds.

        The part of that time which no sample covers is charged to the row `(not sampled)`.
        """
        self._charge_not_sampled(cpu - self._charged)
        self._charged = max(cpu, self._charged)
        self._close()

    def _open(self) -> None:
        comm = procfs.read(f"/proc/{self._pid}/comm")
        self._name = comm.decode(errors="replace").strip() if comm else self._name
        self._name = os.readlink(f"/proc/{self._pid}/exe")
        program = self._sampler._program_of(self._pid)
        self._source = Memory(self._pid), program

    def _read(self, weight: float) -> Stack | None:
        if self._source is None:
            return None
        try:
            reader = self._reader or CompilerReader(self._pid, *self._source, self._rows)
            self._reader = reader
        except TornRead:  # it is not loaded yet
            return None
        before, self._watched_cpu = self._watched_cpu, self._watched_cpu + weight
        if before < _STARTED_BY <= self._watched_cpu and before and (missing := reader.missing()):
            self._report(
                "has data structures that ctview does not recognize, so the profile has no "
                f"{', no '.join(missing)} for it."
            )
        torn = True
        for _ in range(_ATTEMPTS):
            try:
                stack = reader.read()
            except TornRead:
                continue
            except LayoutUnknown:
                torn = False
                break
            self._totals.saw_constexpr |= stack[-1] == self._rows.evaluation
            return stack
        if reader.nameless[0] == self._rows.not_sampled:  # it is exiting
            return None
        self._totals.torn += torn
        self._totals.nameless_cpu += weight
        return reader.nameless

    def _charge_not_sampled(self, cpu: float) -> None:
        if cpu > 1e-9:
            rows = self._rows
            rows.charge(self._unit, (rows.not_sampled, rows.unaccounted), cpu, 0)
            self._totals.cpu += cpu
            self._totals.nameless_cpu += cpu

    def _give_up(self, error: Exception) -> None:
        self._close()
        if isinstance(error, Unsupported):
            self._report(f"cannot be sampled: {error}. {_FALLBACK_ADVICE}")
        elif isinstance(error, PermissionError):
            process = procfs.stat(self._pid)
            if process and not process.has_ended:  # what has exited belongs to root
                cause = yama.obstacle(self._pid)
                cause = cause or "It belongs to another user, or its executable is not readable"
                self._report(
                    f"cannot be sampled: no permission to read it. {cause}. {_FALLBACK_ADVICE}"
                )
        elif not isinstance(error, FileNotFoundError | ProcessLookupError):
            note_bug(error)
            self._report(f"is no longer sampled after an internal error in ctview: {error!r}.")

    def _report(self, problem: str) -> None:
        self._sampler._problems[f"{self._name} {problem}"] = None

    def _close(self) -> None:
        if self._source:
            self._source[0].close()
        self._source = self._reader = None
        self._stack = ()


def _reliability(totals: _Totals) -> str:
    words = (
        f"GCC's figures are estimates from {counted(totals.samples, 'sample')}. "
        f"{share(totals.nameless_cpu, totals.cpu)} of GCC's CPU time could not be attributed "
        "to any source code"
    )
    if totals.nameless_cpu <= _USUAL_UNNAMED_SHARE * totals.cpu:
        return f"{NOTE}{words}."
    if totals.torn:
        words += (
            f"; {counted(totals.torn, 'sample')} caught GCC updating its data structures, "
            "and could not be fully read"
        )
    return f"{words}."


def _describe_activity(rows: Rows, stack: Stack, brief: Callable[[str], str]) -> str:
    named = [rows[number] for number in stack]
    first = {row.view: row.name for row in reversed(named)}
    last = {row.view: row.name for row in named}
    if "functions" in first:
        return f"optimizing {brief(first['functions'])}" + _in_pass(rows, stack)
    for view, verb in (("templates", "instantiating"), ("constexpr", "evaluating")):
        if view in first:
            above = named[: [row.view for row in named].index(view)]
            lines = [row.name for row in above if row.view == "lines"]
            return f"{verb} {brief(first[view])}" + (f" from {lines[-1]}" if lines else "")
    if not stack:
        return ""
    if stack[-1] == rows.collection:
        return "collecting garbage"
    if stack[0] == rows.generating:
        return "optimizing the whole file" + _in_pass(rows, stack)
    if stack[0] == rows.deferred:
        return "finishing deferred definitions"
    return f"parsing {brief(last.get('headers') or last.get('lines') or '')}".rstrip()


def _in_pass(rows: Rows, stack: Stack) -> str:
    return "" if stack[-1] == rows.unaccounted else f" in pass {rows[stack[-1]].name}"
