"""Defines `Setting`: the environment variables and compiler flags of one `tune --run` trial."""

from __future__ import annotations

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    """Environment variables for a program's run, and flags to add to its compiles and links."""

    environment: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()
    is_trained: bool = False  # whether the build uses profile-guided optimization

    @property
    def build(self) -> Setting:
        """A copy without the environment variables, which do not affect the built binaries.

        It keeps the compiler flags, and whether profile-guided optimization is used.
        """
        return Setting((), self.flags, self.is_trained)

    @property
    def assignments(self) -> list[str]:
        """The environment variables as shell-quoted `NAME=value` words."""
        return [f"{name}={shlex.quote(value)}" for name, value in self.environment]

    def plus(self, other: Setting) -> Setting:
        """Returns the combination of two settings, with the higher of their `-O` levels."""
        flags = dict.fromkeys((*self.flags, *other.flags))
        levels = sorted(flag for flag in flags if flag.startswith("-O"))
        return Setting(
            tuple(dict((*self.environment, *other.environment)).items()),
            (*levels[-1:], *(flag for flag in flags if flag not in levels)),
            self.is_trained or other.is_trained,
        )

    def __str__(self) -> str:
        words = [*self.assignments, *self.flags]
        if self.is_trained:
            words.append("-fprofile-use")
        return " ".join(words) or "untuned"


PLAIN = Setting()


class TrialFailed(Exception):
    """A build or run with added flags or variables failed. The report shows the message."""


def training_flags(folder: str) -> tuple[str, ...]:
    """Returns the GCC or Clang flags that make a program write PGO profile data to a folder."""
    return (f"-fprofile-generate={folder}",)


def merge_command(merger: str, folder: str) -> list[str]:
    """Returns the command with which llvm-profdata prepares Clang's profiles for use."""
    return [merger, "merge", "-o", f"{folder}/default.profdata", folder]


def trained_flags(folder: str, *, is_clang: bool) -> tuple[str, ...]:
    """Returns the compiler flags that use the profile-guided optimization data in a folder.

    With these flags, the compiler accepts counters that are inconsistent because of threads. It
    also accepts source files that have no profile because their code never ran.
    """
    if is_clang:
        quiet = ("-Wno-profile-instr-unprofiled", "-Wno-profile-instr-out-of-date")
        return (f"-fprofile-use={folder}", *quiet)
    return (f"-fprofile-use={folder}", "-fprofile-correction", "-Wno-missing-profile")
