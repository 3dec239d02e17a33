"""Runs in a worker process, and parses the files that `pool.py` hands out."""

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
from ctview.load.inputs import InputFile

TICKET = struct.Struct("i")  # a job's number; a pipe hands each to exactly one reader
NEWS = struct.Struct("ii")  # a job's number, and one of these:
STARTED, FINISHED = range(2)  # the result is an attached file; without one, the job is handed back


class ParseOrder(NamedTuple):
    """One file to parse, with its options and its place in the cache."""

    source: InputFile
    slot: Slot | None
    format: str | None
    max_bytes: int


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
        return _packed(read_source(job.source, job.format, job.max_bytes), job.slot)
    except Exception:  # the parent tries it too, and so fails just as it would without workers
        return None


def _packed(reading: Reading, slot: Slot | None) -> IO[bytes]:
    """Returns a file that holds the result. It is the cache entry, where there is one."""
    file: IO[bytes] | None = slot.put(reading) if slot and reading.lasting else None
    if file is None:
        file = scratch_file()
        pack(reading, file)
        file.seek(0)
    return file
