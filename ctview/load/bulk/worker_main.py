"""Runs in a worker process, and parses the files that `pool.py` hands out."""

from __future__ import annotations

import gc
import os
import pickle
import select
import socket
import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import IO, NamedTuple

from ctview.load.bulk.cache_codec import Record, pack
from ctview.load.bulk.memory_tuning import reuse_large_blocks
from ctview.load.detect import read_source
from ctview.load.inputs import InputFile

TICKET = struct.Struct("i")  # a job's number; a pipe hands each to exactly one reader
NEWS = struct.Struct("ii")  # a job's number, and one of these:
STARTED, FINISHED = range(2)  # the result is an attached file; without one, the job is handed back


class ParseOrder(NamedTuple):
    """One file to parse, with its options."""

    source: InputFile
    format: str | None
    max_bytes: int
    is_one_of_many: bool

    def carry_out(self, on_read: Callable[[float], None] = lambda fraction: None) -> Record:
        """Parses the file. A trace among other files is reduced to its outline, and packed."""
        reading = read_source(self.source, self.format, self.max_bytes, on_read)
        if self.is_one_of_many and len(reading.profiles) == 1 and reading.profiles[0].stacks:
            from ctview.load.bulk.trace_split import split  # numpy

            if parts := split(reading.profiles[0]):
                reading.profiles = [parts[0]]
                return Record(reading, [parts[1]])
        return Record(reading)


def scratch_file() -> IO[bytes]:
    """Opens a temporary file without a name, so that nothing is ever left behind."""
    with suppress(AttributeError, OSError):
        return open(os.memfd_create("ctview"), "r+b")
    return tempfile.TemporaryFile()


def serve(job_list: int, tickets: int, line: int) -> None:
    """Parses files until none is left. The arguments are descriptors from the parent."""
    parent = socket.socket(fileno=line)
    Thread(target=_leave_with, args=(parent,), daemon=True).start()
    jobs: list[ParseOrder] = pickle.loads(os.pread(job_list, os.fstat(job_list).st_size, 0))
    # A ticket taken before these slow imports would hold up the merge, which goes in order.
    import ctview.load.bulk.trace_split  # noqa: F401

    reuse_large_blocks()
    gc.freeze()
    gc.enable()
    while (number := _next_ticket(tickets)) is not None:
        parent.sendall(NEWS.pack(number, STARTED))
        if result := _result(jobs[number]):
            with result:
                socket.send_fds(parent, [NEWS.pack(number, FINISHED)], [result.fileno()])
        else:
            parent.sendall(NEWS.pack(number, FINISHED))


def _leave_with(parent: socket.socket) -> None:
    """Exits when the parent does, even by SIGKILL, which closes this connection."""
    with suppress(OSError):
        parent.recv(1)
    os._exit(0)


def _next_ticket(tickets: int) -> int | None:
    while True:
        with suppress(BlockingIOError):
            ticket = os.read(tickets, TICKET.size)
            return TICKET.unpack(ticket)[0] if ticket else None
        waiting = select.poll()
        waiting.register(tickets, select.POLLIN)
        waiting.poll()


def _result(job: ParseOrder) -> IO[bytes] | None:
    if not job.source.is_unchanged():  # /dev/stdin, say, is another file in this process
        return None
    try:
        record, file = job.carry_out(), scratch_file()
        pack(record, file)
        file.seek(0)
        return file
    except Exception:  # the parent tries it too, and so fails just as it would without workers
        return None
