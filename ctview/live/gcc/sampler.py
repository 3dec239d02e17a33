"""Samples GCC's compilers. Each sample stands for the CPU time used since the one before."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ctview.live import procfs, yama
from ctview.live.gcc.memory import Memory, Torn
from ctview.live.gcc.program import NEWEST_TESTED, Program, Unsupported
from ctview.live.gcc.reader import Reader, Unnamed
from ctview.live.gcc.rows import Rows, Stack
from ctview.model.bugs import note_bug
from ctview.model.builder import ProfileBuilder
from ctview.model.display import counted, share
from ctview.model.profile import NOTE

_HEAVIEST = 0.25  # CPU seconds that one sample may stand for
_HEAVIEST_FIRST = 0.01  # what came before the first is mostly start-up
_STARTED_BY = 0.25  # CPU seconds after which a layout that is still unknown is reported
_USUALLY_NAMELESS = 0.15  # of the CPU time: starting and ending, in short compiles
_ATTEMPTS = 3
_INSTEAD = "Its time is still counted, and -ftime-report gives its passes."


def is_compiler(comm: str) -> bool:
    """Says whether a process is one of GCC's compilers. lto1 renames itself, as to `lto1-wpa`."""
    return comm in ("cc1plus", "cc1", "f951") or comm.startswith("lto1")


@dataclass
class _Totals:
    samples: int = 0
    torn: int = 0
    cpu: float = 0.0
    nameless_cpu: float = 0.0
    saw_constexpr: bool = False


class GccSampler:
    """Samples all the compilers of a recording. Its callers keep to one thread at a time."""

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._rows, self._totals = Rows(builder), _Totals()
        self._programs: dict[tuple[int, int, int], Program | str] = {}  # or why it cannot be read
        self._problems: dict[str, None] = {}

    def watch(self, pid: int, unit: int, *, late: bool = False) -> Compiler:
        """Begins to sample a compiler. If it is `late`, its CPU time so far is not counted."""
        return Compiler(self, pid, unit, late)

    def charge_helper(self, unit: int, name: str, cpu: float) -> None:
        """Charges the time of a job's driver, assembler or linker, as a phase and a pass."""
        rows = self._rows
        rows.charge(unit, (rows.add("phases", name), rows.add("passes", name)), cpu, 0)

    def settle(self) -> None:
        """Writes what was sampled since the last call into the builder."""
        self._rows.write()

    def summary(self) -> list[str]:
        """Says how far to trust the figures, in sentences for the profile's warnings."""
        totals, sentences = self._totals, list(self._problems)
        if totals.samples:
            sentences.append(_reliability(totals))
        if totals.saw_constexpr:
            sentences.append(f"{NOTE}GCC's constexpr time is a lower bound: only calls are seen.")
        if self._rows.instances_left_out:
            sentences.append(
                f"{NOTE}There were too many instantiations to list. "
                "Their templates have all their time."
            )
        return sentences

    def _program_of(self, pid: int) -> Program:
        status = os.stat(f"/proc/{pid}/exe")
        key = status.st_dev, status.st_ino, status.st_mtime_ns
        if key not in self._programs:
            try:
                self._programs[key] = Program.of(pid)
            except Unsupported as reason:
                self._programs[key] = str(reason)
        program = self._programs[key]
        if isinstance(program, str):
            raise Unsupported(program)
        if (program.version or 0) > NEWEST_TESTED:
            self._problems[
                f"GCC {program.version} is newer than {NEWEST_TESTED}, the last that ctview was"
                " tested with. Its names passed the checks, but those do not cover every field."
            ] = None
        return program


class Compiler:
    """One running compiler. Nothing that goes wrong in reading it is raised."""

    def __init__(self, sampler: GccSampler, pid: int, unit: int, late: bool) -> None:
        self._sampler, self._pid, self._unit = sampler, pid, unit
        self._rows, self._totals = sampler._rows, sampler._totals
        self._clock = ~pid << 3 | 2  # what clock_getcpuclockid gives
        self._cpu = 0.0  # its clock at the last sample
        self._charged = 0.0
        self._heaviest = _HEAVIEST if late else _HEAVIEST_FIRST
        self._stack: Stack = ()
        self._watched_cpu = 0.0
        self._name = "a compiler"
        self._source: tuple[Memory, Program] | None = None
        self._reader: Reader | None = None
        if late:
            with suppress(OSError, OverflowError):
                self._cpu = time.clock_gettime(self._clock)
        try:
            self._open()
        except Exception as error:
            self._give_up(error)

    def doing(self, brief: Callable[[str], str] = str) -> str:
        """Says what it was working on at the last sample. `brief` shortens a name."""
        return _in_words(self._rows, self._stack, brief)

    def sample(self) -> bool:
        """Takes one sample. Returns False once the process is gone."""
        try:
            now = time.clock_gettime(self._clock)
        except (OSError, OverflowError):
            self._close()
            return False
        used = now - self._cpu
        if used <= 0:  # it is waiting, or the clock has not ticked
            return True
        self._cpu, weight = now, 0.0
        self._charged += used
        try:
            if stack := self._read(min(used, self._heaviest)):
                weight = min(used, self._heaviest)
                self._stack, self._heaviest = stack, _HEAVIEST
                self._totals.samples += 1
                self._totals.cpu += weight
                self._rows.charge(self._unit, stack, weight, 1)
        except Exception as error:  # a fault of ours must not stop the recording
            self._give_up(error)
        self._charge_not_sampled(used - weight)
        return True

    def finish(self, cpu: float) -> None:
        """Takes the unit's CPU seconds. What was not charged yet becomes `(not sampled)`."""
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
            self._reader = reader = self._reader or Reader(self._pid, *self._source, self._rows)
        except Torn:  # it is not loaded yet
            return None
        before, self._watched_cpu = self._watched_cpu, self._watched_cpu + weight
        if before < _STARTED_BY <= self._watched_cpu and before and (missing := reader.missing()):
            self._report(f"gave no {', no '.join(missing)}: its layout is not one that is known.")
        torn = True
        for _ in range(_ATTEMPTS):
            try:
                stack = reader.read()
            except Torn:
                continue
            except Unnamed:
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
            self._report(f"gave no names: {error}. {_INSTEAD}")
        elif isinstance(error, PermissionError):
            process = procfs.stat(self._pid)
            if process and not process.has_ended:  # what has exited belongs to root
                cause = (
                    yama.obstacle(self._pid) or "It is another user's, or its file is unreadable"
                )
                self._report(
                    f"gave no names: there is no permission to read it. {cause}. {_INSTEAD}"
                )
        elif not isinstance(error, FileNotFoundError | ProcessLookupError):
            note_bug(error)
            self._report(f"gave no more names after an error in the sampler: {error!r}.")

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
        f"{share(totals.nameless_cpu, totals.cpu)} of its CPU time got no name"
    )
    if totals.nameless_cpu <= _USUALLY_NAMELESS * totals.cpu:
        return f"{NOTE}{words}."
    torn = f"; {counted(totals.torn, 'sample')} came while it was changing its structures"
    return f"{words}{torn * bool(totals.torn)}."


def _in_words(rows: Rows, stack: Stack, brief: Callable[[str], str]) -> str:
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
        return "optimizing the whole unit" + _in_pass(rows, stack)
    if stack[0] == rows.deferred:
        return "finishing deferred definitions"
    return f"parsing {brief(last.get('headers') or last.get('lines') or '')}".rstrip()


def _in_pass(rows: Rows, stack: Stack) -> str:
    return "" if stack[-1] == rows.unaccounted else f" in pass {rows[stack[-1]].name}"
