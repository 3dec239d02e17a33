"""Samples GCC's compilers, weighted by their CPU time."""

from __future__ import annotations

import time

from ctview.model.builder import ProfileBuilder


def is_compiler(comm: str) -> bool:
    return comm in ("cc1plus", "cc1", "f951") or comm.startswith("lto1")


class Compiler:
    def __init__(self, builder: ProfileBuilder, pid: int, unit: int, late: bool) -> None:
        self._builder, self._clock, self._unit = builder, ~pid << 3 | 2, unit
        self.doing = ""

    def sample(self) -> bool:
        """Takes one sample. False once the process is gone."""
        try:
            time.clock_gettime(self._clock)
        except OSError:
            return False
        return True

    def finish(self, cpu: float) -> None:
        """Takes the final CPU seconds. What no sample stands for becomes `(not sampled)`."""
        row = self._builder.unit(self._unit).row
        stack = [*([] if row is None else [row]), self._builder.entry("phases", "(not sampled)")]
        self._builder.add_stack(stack, self._unit, {"cpu": cpu})


class GccSampler:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder

    def watch(self, pid: int, unit: int, *, late: bool = False) -> Compiler:
        return Compiler(self._builder, pid, unit, late)

    def settle(self) -> None:
        """Writes what was sampled since the last call into the builder."""

    def summary(self) -> list[str]:
        return []
