"""Stores a recorded command's output while ctview's interface occupies the terminal.

The output is kept in a bounded amount of memory, so it cannot fill the build's disk.
"""

from __future__ import annotations

import os
import select
import threading
import zlib
from collections import deque

_BLOCK = 1 << 18
_MOST_COMPRESSED = 64 << 20  # bytes; a build's log shrinks to a tenth or less
_MOST_TEXT = 16 << 20  # bytes of recent output that `RecentLines` keeps
_LONGEST_LINE = 1 << 16
_FULL_SCREEN = b"\x1b[?1049h"


class Backlog:
    """A compressed queue of the command's output that has not yet been written to the terminal."""

    def __init__(self) -> None:
        # The original length and the compressed data of each block.
        self._blocks: deque[tuple[int, bytes]] = deque()
        self._tail = bytearray()
        self._compressed = self._dropped = 0

    def __bool__(self) -> bool:
        return bool(self._blocks or self._tail)

    def add(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) < 2 * _BLOCK:
            return
        length = self._tail.find(b"\n", _BLOCK, _BLOCK + _LONGEST_LINE) + 1 or _BLOCK
        block = zlib.compress(self._tail[:length], 1)
        del self._tail[:length]
        self._blocks.append((length, block))
        self._compressed += len(block)
        while self._compressed > _MOST_COMPRESSED:  # drop the oldest output, as scrollback does
            length, block = self._blocks.popleft()
            self._compressed -= len(block)
            self._dropped += length

    def insert_before_prompt(self, line: bytes) -> None:
        """Inserts a message from ctview into the command's buffered output.

        The message goes before the unfinished last line, which may be a prompt. If the command has
        switched to the terminal's alternate screen, the message goes before that switch.
        """
        position = self._tail.rfind(_FULL_SCREEN)
        if position < 0:
            position = self._tail.rfind(b"\n") + 1
        self._tail[position:position] = line

    def take(self) -> bytes:
        """Removes and returns the oldest block of the command's buffered output.

        If output was dropped for lack of space, this first returns a message that says so.
        """
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            return f"ctview: too much output; dropped the first {dropped:,} bytes\r\n".encode()
        if self._blocks:
            _, block = self._blocks.popleft()
            self._compressed -= len(block)
            return zlib.decompress(block)
        data, self._tail = bytes(self._tail), bytearray()
        return data


class RecentLines:
    """Reads a pipe in the background, and keeps the latest output for display. Thread-safe."""

    def __init__(self, pipe: int) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._text = bytearray()
        os.set_blocking(pipe, False)
        threading.Thread(target=self._copy, name="ctview output", daemon=True).start()

    def lines(self) -> list[str]:
        """Returns the stored lines of output, including an unfinished last line."""
        with self._lock:
            self._read()
            text = self._text.decode(errors="replace")
        lines = text.removesuffix("\n").split("\n") if text else []
        # A progress line is redrawn after each carriage return, so keep only its last version.
        return [line.rstrip("\r").rpartition("\r")[2][:_LONGEST_LINE] for line in lines]

    def _copy(self) -> None:
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        while self._pipe >= 0:
            poll.poll(1000)
            with self._lock:
                self._read()

    def _read(self) -> None:
        try:
            data = os.read(self._pipe, 1 << 20) if self._pipe >= 0 else None
        except BlockingIOError:
            return
        if data:
            self._text += data
            del self._text[:-_MOST_TEXT]
        elif data is not None:
            os.close(self._pipe)
            self._pipe = -1
