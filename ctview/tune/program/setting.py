"""What one trial changes about a program."""

from __future__ import annotations

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    """Variables for the run, and flags to append to every compile and link."""

    environment: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()
    is_trained: bool = False  # whether the build uses a profile of the command

    @property
    def build(self) -> Setting:
        """The part that needs a build of its own."""
        return Setting((), self.flags, self.is_trained)

    @property
    def assignments(self) -> list[str]:
        """The variables, as words for a shell."""
        return [f"{name}={shlex.quote(value)}" for name, value in self.environment]

    def plus(self, other: Setting) -> Setting:
        """Returns both together, at the higher of their optimization levels."""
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
        return " ".join(words) or "plain"


PLAIN = Setting()


class TrialFailed(Exception):
    """A setting cannot be used. The message is its verdict."""


def training_flags(folder: str) -> tuple[str, ...]:
    """Returns the flags with which GCC's or Clang's programs write a profile into a folder."""
    return (f"-fprofile-generate={folder}",)


def merge_command(merger: str, folder: str) -> list[str]:
    """Returns the command with which llvm-profdata prepares Clang's profiles for use."""
    return [merger, "merge", "-o", f"{folder}/default.profdata", folder]


def trained_flags(folder: str, *, is_clang: bool) -> tuple[str, ...]:
    """Returns the flags that use that profile, also where threads raced or a file never ran."""
    if is_clang:
        quiet = ("-Wno-profile-instr-unprofiled", "-Wno-profile-instr-out-of-date")
        return (f"-fprofile-use={folder}", *quiet)
    return (f"-fprofile-use={folder}", "-fprofile-correction", "-Wno-missing-profile")
