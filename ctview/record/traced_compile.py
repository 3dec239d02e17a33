"""Reruns a Clang compile with -ftime-trace in a scratch folder, to get its trace."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ctview.experiment.redirect import cannot_be_redirected, redirected
from ctview.experiment.runner import Outcome, Runner
from ctview.toolchain.compile import Compile


def run_traced(runner: Runner, compile_: Compile) -> tuple[Outcome, list[bytes]]:
    """Reruns a compile with -ftime-trace, and returns its outcome and the JSON of each trace.

    The rerun leaves no file behind. A trace can be far larger than the object file, and so could
    exceed `ulimit -f`. The trace is therefore read through a named pipe, which has no size limit.
    """
    if reason := cannot_be_redirected(compile_):
        return Outcome(1, reason), []
    folder = runner.folder()
    output, pipe = os.path.join(folder, "traced.o"), Path(folder, "traced.json")
    moved = replace(redirected(compile_, folder), output=output).plus("-ftime-trace")
    os.mkfifo(pipe)
    # While this end is open for writing, the reader waits for Clang and sees no end of file.
    with (
        open(os.open(pipe, os.O_RDWR), "wb") as writer,
        open(pipe, "rb") as reader,
        ThreadPoolExecutor(1) as pool,
    ):
        piped = pool.submit(reader.read)
        try:
            outcome = runner.run_words(moved.words(), moved.folder, moved.environment, output)
        finally:
            writer.close()
        traces = [piped.result()]
    # Without `-c`, some versions of Clang name the trace after the source.
    traces += [path.read_bytes() for path in pipe.parent.glob("*.json") if path.is_file()]
    outcome.discard()
    return outcome, [trace for trace in traces if trace]
