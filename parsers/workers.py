"""Applies a function to a stream of items in other processes.

They are fresh interpreters, as in `load/bulk/pool.py`. Each ends when its input is closed, and so
with ctview.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_WORKERS = 6  # the process that feeds them cannot keep more busy
# Or glibc returns each item's memory, and the next item faults it in again.
_KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 24),
}
_START = "import sys; sys.path[:] = sys.argv[1:]; from ctview.parsers.workers import serve; serve()"


def map_in_workers(
    function: Callable[[_Item], _Result], items: Iterable[_Item], count: int
) -> Iterator[_Result]:
    """Yields the results in order. What a worker fails to do is done in this process."""
    with ExitStack() as cleanup:
        busy: deque[_Worker[_Item, _Result]] = deque()
        for item in items:
            if len(busy) < min(count, _MOST_WORKERS):
                worker, results = _Worker(function), []
                cleanup.callback(worker.end)
            else:
                worker = busy.popleft()
                results = [worker.result()]
            worker.give(item)  # first, so that it works while the result is used
            busy.append(worker)
            yield from results
        while busy:
            yield busy.popleft().result()


class _Worker(Generic[_Item, _Result]):
    def __init__(self, function: Callable[[_Item], _Result]) -> None:
        self._function = function
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable or "", "-P", "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pipesize=1 << 20,
                env={**os.environ, **_KEEP_FREED_MEMORY},
                start_new_session=True,  # Ctrl-C is for the parent alone
            )

    def give(self, item: _Item) -> None:
        self._item = item
        if self._process and self._process.stdin:
            try:
                pickle.dump((self._function, item), self._process.stdin, pickle.HIGHEST_PROTOCOL)
                self._process.stdin.flush()
            except OSError:
                self.end()

    def result(self) -> _Result:
        if self._process and self._process.stdout:
            try:
                result: _Result = pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.end()
            else:
                return result
        return self._function(self._item)

    def end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def serve() -> None:
    """Answers each request on standard input. Its end, like any error, ends the process."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # a plug-in may print
    gc.disable()  # a result is many small objects, which the collector would walk again and again
    while True:
        function, item = pickle.load(sys.stdin.buffer)
        pickle.dump(function(item), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()
        del item
        gc.collect()
