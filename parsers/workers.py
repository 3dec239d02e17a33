"""The pool of worker processes that parses many files, or the chunks of one long text.

Workers are fresh interpreters. A fork could inherit a lock held by the thread that imports the
terminal UI, and `multiprocessing` would run the main module again and outlive a killed parent.

Each request and each result is pickled into an unnamed file, whose descriptor is sent over a
socket. So a sender never waits for the receiver to read.
"""

from __future__ import annotations

import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from threading import Thread
from typing import IO, Any, Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BACKLOG = 8 << 20  # bytes of input; a worker that has more waiting gets no further item
_LEAST_SIZE = 256 << 10  # bytes that a small item counts as
_MOST_AHEAD = 96  # items; each result waits as an open file, and macOS allows 256
_MOST_HELD = 48 << 20  # bytes of input that this process may parse ahead of their turn
_POLL_MILLISECONDS = 50
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # or numpy starts a thread for each core
    # Without these, glibc returns each item's memory, and the next item faults it in again.
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
}
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:]; "
    "from ctview.parsers.workers import serve; serve()"
)


@dataclass(eq=False)
class _Task(Generic[_Item, _Result]):
    item: _Item
    size: int
    is_pending: bool = True  # a worker has it
    answer: IO[bytes] | None = None  # the worker's pickled result
    result: _Result | None = None


class _Worker:
    """One worker process, and the tasks that it has not answered yet."""

    def __init__(self) -> None:
        self.pending: deque[_Task[Any, Any]] = deque()
        self.has_started = False
        self.connection, far_end = socket.socketpair()
        try:
            self._process = subprocess.Popen(
                [sys.executable or "", "-P", "-c", _START, *sys.path],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, **_ENVIRONMENT},
                start_new_session=True,  # Ctrl-C is for the parent alone
            )
        except OSError:
            self.connection.close()
            raise
        finally:
            far_end.close()

    def backlog(self) -> int:
        return sum(task.size for task in self.pending)

    def end(self) -> str:
        """Kills the worker if it still runs, and returns its signal or exit status as text."""
        self.connection.close()
        self._process.kill()
        status = self._process.wait()
        return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"


@dataclass
class Pool(Generic[_Item, _Result]):
    """Applies `function` to items in worker processes.

    The calling process handles an item itself if no worker can take the item. If an item raises an
    exception in a worker, the calling process runs that item again. The caller thus sees the same
    exception as it would without workers.
    """

    function: Callable[[_Item], _Result | None]  # None hands the item back to this process
    size_of: Callable[[_Item], int]
    run_here: Callable[[_Item], _Result]
    works_too: bool = False  # whether this process takes items while it waits
    on_death: Callable[[_Item, str], _Result] | None = None  # the result if it killed its worker
    on_wait: Callable[[], None] = lambda: None  # called often; it may raise, to cancel

    def map(self, items: Iterable[_Item], worker_count: int) -> Generator[_Result]:
        """Processes `items` in `worker_count` worker processes, and yields the results in order.

        Closing the generator kills the workers.
        """
        self._workers: list[_Worker] = []
        tasks: deque[_Task[_Item, _Result]] = deque()
        new_tasks = map(self._task_for, items)
        self._bytes_left = sum(map(self.size_of, items)) if isinstance(items, Sequence) else inf
        try:
            for _ in range(worker_count):
                self._start_worker()
            while True:
                self._collect_answers(0)
                self._hand_out(new_tasks, tasks)
                if tasks and not tasks[0].is_pending:
                    yield self._result_of(tasks.popleft())
                    continue
                held = sum(task.size for task in tasks if task.result is not None)
                has_room = not tasks or (self.works_too and held < _MOST_HELD)
                if has_room and (task := next(new_tasks, None)):
                    task.is_pending, task.result = False, self.run_here(task.item)
                    tasks.append(task)
                elif tasks:
                    self._collect_answers(_POLL_MILLISECONDS)
                else:
                    return
                self.on_wait()
        finally:
            for worker in self._workers:
                worker.end()
            for task in tasks:
                if task.answer:
                    task.answer.close()

    def _task_for(self, item: _Item) -> _Task[_Item, _Result]:
        self._bytes_left -= self.size_of(item)
        return _Task(item, max(self.size_of(item), _LEAST_SIZE))

    def _start_worker(self) -> None:
        with suppress(OSError):
            self._workers.append(_Worker())

    def _hand_out(
        self, new_tasks: Iterator[_Task[_Item, _Result]], tasks: deque[_Task[_Item, _Result]]
    ) -> None:
        """Moves tasks from `new_tasks` to the least busy workers, until the workers have enough.

        Each task that is taken is also appended to `tasks`.
        """
        while self._workers and len(tasks) < _MOST_AHEAD:
            worker = min(self._workers, key=_Worker.backlog)
            # Near the end, half of the remaining work is left for this process.
            if worker.backlog() > min(_BACKLOG, self._bytes_left / 2) or not (
                task := next(new_tasks, None)
            ):
                return
            tasks.append(task)
            try:
                _send(worker.connection, (self.function, task.item))
                worker.pending.append(task)
            except OSError:
                task.is_pending = False
                return

    def _collect_answers(self, milliseconds: int) -> None:
        """Receives all results that workers have sent, waiting up to `milliseconds` for one."""
        while self._workers:
            by_descriptor = {worker.connection.fileno(): worker for worker in self._workers}
            poll = select.poll()
            for descriptor in by_descriptor:
                poll.register(descriptor, select.POLLIN)
            if not (ready := poll.poll(milliseconds)):
                return
            for descriptor, _ in ready:
                self._receive_from(by_descriptor[descriptor])
            milliseconds = 0

    def _receive_from(self, worker: _Worker) -> None:
        try:
            answer = _receive(worker.connection)
        except (OSError, EOFError):
            self._replace(worker)
            return
        if worker.has_started:
            task = worker.pending.popleft()
            task.is_pending, task.answer = False, answer
        worker.has_started = True  # its first message says only that

    def _replace(self, worker: _Worker) -> None:
        """Removes a dead worker, and leaves its unfinished tasks for this process to run.

        If the callback `on_death` is set, the task that was running when the worker died is not run
        again. The callback supplies that task's result, and a new worker is started.
        """
        self._workers.remove(worker)
        cause = worker.end()
        for task in worker.pending:
            task.is_pending = False
        if worker.has_started and worker.pending and self.on_death:
            worker.pending[0].result = self.on_death(worker.pending[0].item, cause)
            self._start_worker()

    def _result_of(self, task: _Task[_Item, _Result]) -> _Result:
        if task.answer:
            with task.answer:
                task.result = pickle.load(task.answer)
        return self.run_here(task.item) if task.result is None else task.result


def _send(connection: socket.socket, value: object) -> None:
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = open(os.memfd_create("ctview"), "r+b")  # noqa: SIM115
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    with file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        file.seek(0)
        socket.send_fds(connection, [b"."], [file.fileno()])


def _receive(connection: socket.socket) -> IO[bytes] | None:
    """Receives one message, and returns the open file whose descriptor came with it, if any.

    Raises EOFError if the other process has closed the connection.
    """
    message, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    if not message:
        raise EOFError
    return open(descriptors[0], "rb") if descriptors else None


def serve() -> None:
    """Runs a worker's main loop: executes each request from the parent, and sends the result.

    Standard input is the socket that connects the two processes.
    """
    parent = socket.socket(fileno=0)
    Thread(target=_exit_with, args=(parent,), daemon=True).start()
    parent.sendall(b".")
    while request := _receive(parent):
        try:
            with request:
                function, item = pickle.load(request)
            _send(parent, function(item))
        except Exception:
            parent.sendall(b".")
        # A result is many small objects, which automatic collections would walk again and again.
        gc.collect()
        gc.freeze()


def _exit_with(parent: socket.socket) -> None:
    """Blocks until the socket to the parent closes, and then exits this worker process.

    The socket always closes when the parent ends, even if SIGKILL ends it.
    """
    poll = select.poll()
    poll.register(parent, select.POLLHUP)
    poll.poll()
    os._exit(0)
