"""Reads from a GCC process's memory what it is working on: phase, header, template and pass."""

from __future__ import annotations

import os
from contextlib import suppress

from ctview.live import procfs
from ctview.live.gcc.back_end import BackEnd
from ctview.live.gcc.constexpr import Evaluations, calls_in
from ctview.live.gcc.instantiations import Instantiations
from ctview.live.gcc.line_maps import LineMaps
from ctview.live.gcc.memory import Memory, TornRead, Variables
from ctview.live.gcc.names import Names
from ctview.live.gcc.places import NOWHERE, Places
from ctview.live.gcc.program import (
    CONSTEXPR_CALLS,
    FREE,
    IN_FRONT_END,
    INSTANTIATION,
    GccExecutable,
)
from ctview.live.gcc.rows import Rows, Stack
from ctview.live.gcc.trees import Trees

_EAGER_TRIES, _TRY_EVERY = 64, 64  # at learning the layouts, which fails during start-up


class LayoutUnknown(Exception):
    """Raised when ctview cannot tell what GCC is doing, because it cannot read GCC's structs.

    That happens when the layout of the structs is unknown.
    """


class CompilerReader:
    def __init__(self, pid: int, memory: Memory, program: GccExecutable, rows: Rows) -> None:
        self._memory, self._program, self._rows = memory, program, rows
        self._symbols = program.symbols(program.load_bias(pid))
        self._folder = os.readlink(f"/proc/{pid}/cwd")
        name = program.name
        self._linking, self._is_cxx = name.startswith("lto1"), name.startswith("cc1plus")
        # Fortran's parser keeps its position elsewhere; `-E` updates only the file.
        self._has_position = not name.startswith("f951")
        self._has_line = b"-E" not in (procfs.read(f"/proc/{pid}/cmdline") or b"").split(b"\0")
        at = {name: symbol.address for name, symbol in self._symbols.items()}
        self._statics = {
            function: program.static_behind(function, memory, self._symbols)
            for function in (FREE, INSTANTIATION, CONSTEXPR_CALLS)
        }
        self._variables = Variables(
            pid,
            memory,
            [
                (None if self._linking else at[IN_FRONT_END], "?"),
                (at.get("at_eof"), "i"),
                (self._statics[FREE], "?"),
                (at["line_table"], "Q"),
                (at["current_pass"], "Q"),
                (at["current_function_decl"], "Q"),
                (at["input_location"], "Q"),
                (self._statics[CONSTEXPR_CALLS], "Q"),
                (self._statics[INSTANTIATION], "Q"),
            ],
        )
        self._back_end = BackEnd(memory, rows)
        self._trees: Trees | None = None
        self._places: Places | None = None
        self._cxx: tuple[Instantiations, Evaluations] | None = None
        self._tries = 0
        self._table: int | None = None  # the line table that all of these were made for
        # the phase and pass from the last read, for use if that read failed
        self.nameless: Stack = (rows.not_sampled, rows.unaccounted)

    def missing(self) -> list[str]:
        """Returns the kinds of information that ctview cannot read from this GCC.

        Each item is a phrase to use in a warning, such as "templates" or "constexpr calls".
        """
        lines, statics = self._program.lines, self._statics
        lacks = {
            "names": self._program.trees is None,
            "lines or headers": lines is None and not self._linking,
            "templates": self._is_cxx and not (lines and statics[INSTANTIATION]),
            "constexpr calls": self._is_cxx and not (lines and statics[CONSTEXPR_CALLS]),
            "garbage collection time": not statics[FREE],
        }
        return [what for what, lacking in lacks.items() if lacking]

    def read(self) -> Stack:
        """Returns what the compiler is doing now, as a stack of profile row numbers.

        The stack starts with GCC's phase and ends with GCC's pass. Any headers, lines, templates
        and functions are in between.

        If this raises `TornRead` or `LayoutUnknown`, the caller can use the stack in
        `self.nameless` instead. That stack has only the phase, plus the pass if the pass is known.
        """
        rows = self._rows
        self.nameless = rows.not_sampled, rows.unaccounted
        in_front_end, at_eof, collecting, table, *state = self._variables.read()
        phase = (rows.deferred if at_eof else rows.parsing) if in_front_end else rows.generating
        self.nameless = phase, rows.unaccounted
        if collecting:  # a long pause, which the current template or function did not cause
            return phase, rows.collection
        if table != self._table:
            self._refresh(table)
        if not in_front_end:
            return self._in_back_end(*state[:2])
        if not self._has_position:
            return phase, rows.parser
        return self._in_front_end(phase, *state[2:])

    def _in_back_end(self, current_pass: int, function: int) -> Stack:
        self.nameless = phase, leaf = self._rows.generating, self._back_end.pass_row(current_pass)
        if not function:
            return phase, leaf
        if self._trees is None:
            raise LayoutUnknown
        return phase, *self._back_end.function_rows(function, self._trees, self._places), leaf

    def _in_front_end(self, phase: int, location: int, vector: int, level: int) -> Stack:
        rows, places = self._rows, self._places
        if places is None:
            raise LayoutUnknown
        walked = self._cxx[0].walk(level) if level and self._cxx else None
        calls = calls_in(self._memory, vector) if vector else ()

        # In a template, the current location is in its definition, not at the point of use.
        origin, leaf = NOWHERE, rows.parser
        stack: Stack = ()
        if level or calls:
            if self._cxx is None:
                raise LayoutUnknown
            if walked:
                inner = self._cxx[0].innermost(*walked)
                origin, stack, leaf = inner.origin, inner.stack + inner.ending, rows.instantiation
            if calls:
                call, functions = self._cxx[1].describe(calls)
                if not walked:
                    origin = call = call if call.file else places.at(location)
                stack, leaf = (*stack, *call.own, *functions), rows.evaluation
        elif phase == rows.deferred:
            leaf = rows.unaccounted
        else:
            origin = places.at(location)
            stack = origin.own if self._has_line else ()
        headers = places.includes(origin) if phase == rows.parsing else ()
        return phase, *headers, *stack, leaf

    def _refresh(self, table: int) -> None:
        """Detects GCC's struct layouts, and creates the objects that read lines and templates.

        `table` is the address of GCC's line table. This runs again when GCC loads a precompiled
        header, which replaces the line table.
        """
        memory, program, places = self._memory, self._program, self._places
        self._tries += 1
        if self._tries < _EAGER_TRIES or self._tries % _TRY_EVERY == 0:
            with suppress(TornRead):
                program.learn_lines(memory, self._symbols)
            with suppress(TornRead):
                program.learn_trees(memory, self._symbols)
        if program.lines and table and not (places and places.maps.table == table):
            maps = LineMaps(memory, program.lines, table)
            self._places = Places(maps, self._rows, self._folder, linking=self._linking)
        if program.trees:
            self._trees = trees = Trees(memory, program.trees)
            if self._is_cxx and self._places:
                shared = trees, Names(trees), self._places, self._rows
                self._cxx = Instantiations(memory, program, *shared), Evaluations(*shared)
            if self._places:
                self._table = table
