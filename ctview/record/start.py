"""Starts a build or a program, with the environment and streams that recording needs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence

from ctview.live import procfs
from ctview.live.build.child import Child
from ctview.live.build.job_log import JobLog
from ctview.live.build.launch import inherited_environment
from ctview.model.errors import CtviewError
from ctview.record.clang_options import trace_folder
from ctview.record.command_session import Recording
from ctview.record.earlier_state import state_before
from ctview.record.finishing import Finisher


def record(
    command: Sequence[str],
    *,
    capture: bool,
    interval: float = 1.0,
    sample_lines: bool = True,
    pause: bool = False,
    as_program: bool = False,
    trace_clang: bool = True,
    trace_during: bool | None = None,
    read_includes: bool = True,
    log_jobs: bool = False,
    stdout: int = 1,
    signal_mask: Iterable[int] | None = None,
    while_held: Callable[[], object] = lambda: None,
) -> Recording:
    """Starts a command and begins to profile it. Raises CannotStart if it cannot be run.

    With `capture`, the command runs on a pseudo-terminal, and its output is buffered instead of
    being shown. With `as_program`, the command is never treated as a build. `while_held` is called
    when the command's process exists but has not yet been allowed to run.
    """
    if sys.platform != "linux" or not os.path.exists("/proc/self/stat"):
        raise CtviewError("recording needs Linux and its /proc")
    if not procfs.is_own_namespace():
        raise CtviewError(procfs.FOREIGN_NAMESPACE)
    environment, traces = inherited_environment(), None
    if not as_program:
        environment["CCACHE_DISABLE"] = "1"  # a hit would hide the work
        environment.pop("CCACHE_NODISABLE", None)
        if trace_clang and trace_during is not False:
            traces = trace_folder(command, environment, is_forced=bool(trace_during))
        if traces:
            environment |= traces.environment(environment)
    log = JobLog(environment) if log_jobs and not as_program else None
    if log:
        environment |= log.variables
    child = None
    try:
        child = Child(command, environment, capture=capture, stdout=stdout, signal_mask=signal_mask)
        while_held()
        finisher = None
        if not as_program:
            earlier = state_before(command)
            finisher = Finisher(
                traces, earlier, trace_clang=trace_clang, read_includes=read_includes
            )
        return Recording(child, finisher, interval, sample_lines, pause, log)
    except BaseException:
        if child:
            child.abandon()
        if traces:
            traces.close()
        raise
