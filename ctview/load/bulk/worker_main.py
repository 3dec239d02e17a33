"""A process that parses files for another. `workers.py` starts it."""

from __future__ import annotations

import gc
import os
import pickle
import select
import socket
import struct
import tempfile
from contextlib import suppress
from threading import Thread
from typing import IO, NamedTuple

from ctview.load.bulk.cache import Slot
from ctview.load.bulk.cache_codec import pack
from ctview.load.detect import Reading, read_source
from ctview.load.inputs import Source

TICKET = struct.Struct("i")  # a job's number; a pipe hands each to exactly one reader
NEWS = struct.Struct("ii")  # a job's number, and one of these:
STARTED, FINISHED = range(2)  # the result is an attached file; without one, the job is handed back


class ParseOrder(NamedTuple):
    source: Source
    slot: Slot | None
    format: str | None
    max_bytes: int


def scratch_file() -> IO[bytes]:
    """It has no name, so nothing is left behind however ctview ends."""
    with suppress(AttributeError, OSError):
        return open(os.memfd_create("ctview"), "r+b")
    return tempfile.TemporaryFile()


def serve(job_list: int, tickets: int, line: int) -> None:
    """The arguments are descriptors that the parent passed on."""
    parent = socket.socket(fileno=line)
    Thread(target=_leave_with, args=(parent,), daemon=True).start()
    jobs: list[ParseOrder] = pickle.loads(os.pread(job_list, os.fstat(job_list).st_size, 0))
    # A ticket taken before these slow imports would hold up the merge, which goes in order.
    import ctview.model.stack_sums  # noqa: F401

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
    """The parent never writes. The line closes when it ends, even by SIGKILL."""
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
        return _packed(read_source(job.source, job.format, job.max_bytes), job.slot)
    except Exception:  # the parent tries it too, and so fails just as it would without workers
        return None


def _packed(reading: Reading, slot: Slot | None) -> IO[bytes]:
    """Where there is a cache entry, writing it is also the transfer."""
    file: IO[bytes] | None = slot.put(reading) if slot and reading.lasting else None
    if file is None:
        file = scratch_file()
        pack(reading, file)
        file.seek(0)
    return file
