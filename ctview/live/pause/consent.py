"""Decides whether to ask the user for permission to sample a command by pausing it with ptrace."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ctview.live import yama
from ctview.live.build.commands import SHELLS, belongs_to_a_build
from ctview.live.perf import system_call
from ctview.live.processors import HOST
from ctview.toolchain.shell import program_of, simple_commands

PAUSE_RISKS = (
    "A pause can cut a write to a pipe or socket short, make a system call fail, or make a setuid "
    "program start without its privileges. A program that does not check for such failures may "
    "lose data."
)


def why_pauses_are_needed(command: Sequence[str]) -> str | None:
    """Returns a message if ctview must use ptrace instead of perf events to sample a command.

    The message says why perf_event_open fails, and how to fix that. Returns None if perf events
    work. Also returns None if ptrace cannot sample the command either.
    """
    if not HOST.stopped_thread or _runs_a_build(command) or yama.scope() > 1:
        return None
    try:
        system_call.check_platform()
        os.close(system_call.open_event(system_call.DUMMY, 0, system_call.ANY_CPU))
    except system_call.PerfUnavailable:
        return None
    except OSError as error:
        return system_call.refusal(error).cause
    return None


def _runs_a_build(command: Sequence[str]) -> bool:
    """Returns whether a command runs a build tool or a compiler.

    ctview never samples a build by pausing it with ptrace.
    """
    commands = [list(command)]
    if os.path.basename(command[0]) in SHELLS:
        for word in command[1:]:
            commands += simple_commands(word)
    return any(belongs_to_a_build(program_of(words)[0]) for words in commands)
