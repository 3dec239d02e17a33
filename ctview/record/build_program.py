"""Profiles a program that a build tool starts when it has nothing to compile (`make bench`)."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from ctview.live.build.build import totals
from ctview.live.build.commands import NINJAS, Kind, belongs_to_a_build
from ctview.live.procfs import NOTHING
from ctview.model.costs import Values
from ctview.model.errors import CtviewError
from ctview.model.profile import NOTE, Entries, Profile
from ctview.record.session import Watch

if TYPE_CHECKING:
    from ctview.live.build.build import Build

EARLIER = "(before sampling began)"
_EARLIER_NOTE = (
    "This row holds the cost from before ctview began to sample stacks. Sampling starts only once "
    "ctview sees that the build tool is running a program other than a compiler."
)
_AS_PROGRAM = (
    f"{NOTE}No compiler was seen, so this is a run-time profile of the programs that the command "
    "ran"
)
_BUSY, _WORTH_SHOWING = 0.03, 0.1  # CPU seconds of one process
_MOST_PROGRAMS = 4


class BuildProgram:
    """Profiles the program that a build tool runs, if the tool compiles nothing (`make bench`).

    Stack sampling starts only when a process other than a compiler gets busy. Sampling stops if the
    command turns out to be a real build, so an ordinary build is not slowed.
    """

    def __init__(self, build: Build, pid: int, interval: float, began: float) -> None:
        self._build, self._pid, self._interval, self._began = build, pid, interval, began
        self._starter = threading.Thread(target=self._start, name="ctview program", daemon=True)
        self._watch: _ProgramWatch | None = None
        self._is_build = False
        self._of_build, self._of_program = Entries(), Entries()  # those last shown

    def step(self) -> None:
        """Starts or stops sampling the stacks of the program that a build tool is running.

        Sampling starts once a process other than a compiler gets busy. It stops if the command
        turns out to be a real build. Call this repeatedly, on the thread that tracks the build's
        jobs.
        """
        if self._is_build:
            return
        if self._has_proved_a_build():
            self._is_build = True
            if self._starter.ident is not None:  # stopping may wait for the kernel
                threading.Thread(target=self.stop, daemon=True).start()
        elif self._starter.ident is None and any(
            process.kind is Kind.TOOL
            and process.own.cpu >= _BUSY
            and not belongs_to_a_build(process.stat.command)
            for process in self._build.processes.running.values()
        ):
            self._starter.start()

    def stop(self) -> None:
        """Stops sampling the program's stacks, and blocks until the sampling has ended."""
        if self._starter.ident is not None:
            self._starter.join()
        if self._watch:
            self._watch.stop()

    @property
    def is_symbolizing(self) -> bool:
        return bool((watch := self._shown()) and watch.is_symbolizing)

    def in_place_of(self, built: Profile, patience: float | None) -> Profile:
        """Returns the profile to show for a build tool's run.

        For a real build, this returns `built`, the profile of the build's jobs. If the tool only
        ran a program, as in `make bench`, this returns the program's profile. A row keeps its id
        from one call to the next, even when the result switches between the two profiles.
        `patience` is the maximum number of seconds to wait for sampled addresses to be symbolized.
        """
        if not ((watch := self._shown()) or self._of_program):
            return built
        from ctview.model.merge import keeping_ids  # numpy

        if not watch:
            return keeping_ids(self._of_program, built)
        self._of_build = self._of_build or built.entries
        profile = keeping_ids(self._of_build, watch.of_whole_run(built.total, patience))
        self._of_program = profile.entries
        profile.timelines, profile.overall = built.timelines, built.overall
        profile.warnings.append(_AS_PROGRAM)
        return profile

    def _shown(self) -> _ProgramWatch | None:
        with self._build.lock:
            if self._watch is None or self._is_build or self._has_proved_a_build():
                return None
            is_worth_it = any(job.used.cpu >= _WORTH_SHOWING for job in self._build.jobs)
        return self._watch if is_worth_it else None

    def _has_proved_a_build(self) -> bool:
        """Returns whether the command is a real build, rather than a way to run a program.

        It is a build if it ran a compiler or ninja, or if it had many jobs or parallel jobs.
        """
        build = self._build
        if build.has_compiled or any(command.name in NINJAS for _, command in build.commands):
            return True
        spans = sorted((job.start, job.end) for job in build.jobs if job.used.cpu >= _WORTH_SHOWING)
        overlaps = (end - start > _WORTH_SHOWING for (_, end), (start, _) in pairwise(spans))
        return len(spans) > _MOST_PROGRAMS or any(overlaps)

    def _start(self) -> None:
        # Importing the sampler holds the GIL, and the scans for jobs must not wait for it.
        usual = sys.getswitchinterval()
        sys.setswitchinterval(usual / 50)
        try:
            with suppress(CtviewError, OSError):  # the command has ended
                self._watch = _ProgramWatch(self._pid, self._interval, self._began)
        finally:
            sys.setswitchinterval(usual)


class _ProgramWatch(Watch):
    """Samples the stacks of a program that a build tool is already running, as in `make bench`."""

    _format = "record"
    _how_to_pause = "recording the program without the build tool"  # a build is never paused

    def __init__(self, pid: int, interval: float, origin: float) -> None:
        super().__init__(pid, interval, None, lines=True, pause=False, origin=origin)
        self._earlier = NOTHING
        for stat in self._baseline.values():
            self._earlier = self._earlier.plus(stat.own).plus(stat.reaped)
        entry = self._builder.entry("functions", EARLIER)
        self._builder.note(entry, _EARLIER_NOTE)
        self._builder.add_stack([entry], self._unit, totals(self._earlier))
        self._thread.start()

    def of_whole_run(self, whole: Values, patience: float | None) -> Profile:
        """Returns the sampled profile, with totals that include the cost before sampling began.

        `whole` maps each metric to its measured total for the entire command. No total in the
        result is lower than its value in `whole`. `patience` is the maximum number of seconds to
        wait for sampled addresses to be symbolized.
        """
        profile = self.snapshot(patience)
        (unit,) = profile.units
        total = {
            m: max(unit.total[m] + value, whole[m]) for m, value in totals(self._earlier).items()
        }
        return replace(profile, units=[replace(unit, total=unit.total | total)])

    def _is_build(self) -> bool:
        return False
