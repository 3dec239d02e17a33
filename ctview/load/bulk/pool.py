"""Shares the parsing of many files between this process and one worker for each other core.

Workers are fresh interpreters. A fork could inherit a lock from the thread that is importing the
screen, and `multiprocessing` would run the main module again and outlive a killed parent.
"""

from __future__ import annotations

import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import BinaryIO

from ctview.load.bulk.cache_codec import Damaged, Record, unpack
from ctview.load.bulk.worker_main import NEWS, STARTED, TICKET, ParseOrder, scratch_file
from ctview.load.detect import Reading
from ctview.model.cores import usable_cores

_BYTES_PER_WORKER = 8 << 20  # less is parsed sooner than a worker starts
_BYTES_PER_FILE = 16 << 10  # what opening and recognising a file is worth
_LOOKAHEAD = 96  # jobs; each finished one waits as an open file, and macOS allows 256
_HELD_BYTES = 48 << 20  # of input that this process may parse ahead of its turn
_GLANCE = 0.05  # seconds
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[4:]; "
    "from ctview.load.bulk.worker_main import serve; serve(*map(int, sys.argv[1:4]))"
)


def workers_worth_starting(sizes: Sequence[int]) -> int:
    beside_the_largest = sum(sizes) - max(sizes, default=0) + _BYTES_PER_FILE * len(sizes)
    return max(0, min(usable_cores() - 1, len(sizes) - 1, beside_the_largest // _BYTES_PER_WORKER))


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    line: socket.socket
    job: int | None = None

    def end(self) -> int:
        self.line.close()
        self.process.kill()
        return self.process.wait()


class Workers:
    """A pool of processes that parse files.

    It starts at once and must be closed. Where no process can be started, this one does all the
    work.
    """

    def __init__(self, jobs: Sequence[ParseOrder], count: int) -> None:
        self._jobs, self._issued, self._turn = jobs, 0, 0
        self._workers: list[_Worker] = []
        self._done: dict[int, Record | BinaryIO | None] = {}  # None: handed back
        self._cleanup = ExitStack()
        self._tickets: int | None = None
        with suppress(OSError):
            if count and sys.executable:
                self._prepare()
                for _ in range(count):
                    self._start_worker()

    def records(
        self, read_here: Callable[[ParseOrder], Record], waiting: Callable[[], None]
    ) -> Iterator[Record]:
        """Yields the results in job order. `waiting` is called often, and may raise to stop."""
        for number, job in enumerate(self._jobs):
            self._turn = number
            if self._tickets is not None:
                self._await_turn(read_here, waiting)
            yield _opened(self._done.pop(number, None)) or read_here(job)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()
        for result in self._done.values():
            if result and not isinstance(result, Record):
                result.close()
        self._cleanup.close()

    def _prepare(self) -> None:
        self._news = self._cleanup.enter_context(selectors.DefaultSelector())
        self._job_list = self._cleanup.enter_context(scratch_file())
        pickle.dump(self._jobs, self._job_list)
        self._job_list.flush()
        self._tickets, self._dispenser = os.pipe()
        self._cleanup.callback(os.close, self._tickets)
        self._cleanup.callback(os.close, self._dispenser)
        os.set_blocking(self._tickets, False)
        self._issue_tickets()

    def _start_worker(self) -> None:
        assert self._tickets is not None
        line, far_end = map(self._cleanup.enter_context, socket.socketpair())
        with far_end:
            passed = (self._job_list.fileno(), self._tickets, far_end.fileno())
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, *map(str, (*passed, *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=passed,
                start_new_session=True,  # Ctrl-C is for the parent alone
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # or numpy starts one per core
            )
        self._workers.append(_Worker(process, line))
        self._news.register(line, selectors.EVENT_READ, self._workers[-1])

    def _issue_tickets(self) -> None:
        while self._issued < min(self._turn + _LOOKAHEAD, len(self._jobs)):
            os.write(self._dispenser, TICKET.pack(self._issued))
            self._issued += 1

    def _await_turn(
        self, read_here: Callable[[ParseOrder], Record], waiting: Callable[[], None]
    ) -> None:
        self._issue_tickets()
        while True:
            self._listen(0)
            if self._turn in self._done:
                return
            if (number := self._take_ticket()) is not None:
                if number >= self._turn:
                    self._done[number] = read_here(self._jobs[number])
            elif not self._listen(_GLANCE) and not self._is_under_way():
                return  # a worker took the ticket and died before it could say so
            waiting()

    def _is_under_way(self) -> bool:
        return any(worker.job == self._turn for worker in self._workers)

    def _take_ticket(self) -> int | None:
        assert self._tickets is not None
        held = [n for n, result in self._done.items() if isinstance(result, Record)]
        if self._is_under_way() and sum(self._jobs[n].source.size for n in held) > _HELD_BYTES:
            return None
        with suppress(BlockingIOError):
            return int(TICKET.unpack(os.read(self._tickets, TICKET.size))[0])
        return None

    def _listen(self, seconds: float) -> bool:
        """Waits for the workers' messages, and says whether any came."""
        heard = False
        while ready := self._news.select(0 if heard else seconds):
            heard = True
            for key, _ in ready:
                self._hear(key.data)
        return heard

    def _hear(self, worker: _Worker) -> None:
        try:
            message, descriptors, _, _ = socket.recv_fds(worker.line, NEWS.size, 1)
        except OSError:
            message = b""
        if len(message) < NEWS.size:
            self._bury(worker)
            return
        number, news = NEWS.unpack(message)
        worker.job = number if news == STARTED else None
        if news != STARTED:
            self._done[number] = open(descriptors[0], "rb") if descriptors else None  # noqa: SIM115

    def _bury(self, worker: _Worker) -> None:
        self._news.unregister(worker.line)
        self._workers.remove(worker)
        status = worker.end()
        if worker.job is not None:
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            name = self._jobs[worker.job].source.name
            problem = f"{name}: left out, because the process that read it died ({how})"
            self._done[worker.job] = Record(Reading(problems=[problem], lasting=False))
            with suppress(OSError):
                self._start_worker()


def _opened(result: Record | BinaryIO | None) -> Record | None:
    if result is None or isinstance(result, Record):
        return result
    with result, suppress(Damaged):
        return unpack(result)
    return None
