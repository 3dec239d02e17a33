"""Defines `Input`, which a parser reads as raw bytes or as cleaned lines of text.

Cleaning removes what is not part of a report, such as colour codes, CI timestamps and mail quoting.
"""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TypeVar, cast

from ctview.model.errors import NoReportError, ParseError
from ctview.parsers.tidy import Tidier
from ctview.source.encoding import HEAD_BYTES, TextHead, decode_head, head_of

MAX_BYTES = 1 << 30
MAX_LINE = 16 << 20
MIXED_ENCODINGS = (
    "the file mixes UTF-16 with another encoding, as when PowerShell and cmd share a log"
)
_SPACES_IN_UTF_16, _SPACES_READ_AS_UTF_16 = b" \0" * 8, "\u2020" * 3
_BLOCK = 1 << 18
_PLAIN = bytes(range(32, 127)) + b"\t\n\r\x1b"
_Run = TypeVar("_Run")


class Input:
    """An input file that can be read any number of times, each time from its start.

    The callback `on_read` gets the fraction of the file read so far, and may raise to cancel.

    One file may hold reports from several runs of a program. `run` is the index of the run to read.
    The parser sets `runs` to the number of runs that it found.
    """

    def __init__(
        self,
        name: str,
        opener: Callable[[], IO[bytes]],
        *,
        max_bytes: int = MAX_BYTES,
        on_read: Callable[[float], None] = lambda fraction: None,
        run: int | None = None,
    ) -> None:
        self.name, self.run, self.runs = name, run, 1
        self.shown_run: int | None = None  # the run that `one_of` chose, if none was selected
        self.run_names: tuple[str, ...] = ()  # of all the runs, if headings in the text name them
        self.warnings: dict[str, None] = {}
        # a full pass found nothing to clean, so later passes skip cleaning
        self.is_tidy = False
        self.had_io_error = self._is_compressed = self._size_checked = False
        self._opener, self.max_bytes, self._on_read = opener, max_bytes, on_read

    @classmethod
    def of(cls, content: bytes, name: str = "input") -> Input:
        """Returns an input that reads from bytes in memory."""
        return cls(name, lambda: io.BytesIO(content))

    @cached_property
    def head(self) -> bytes:
        """Returns the file's first 64 KiB, decompressed, ignoring the size limit."""
        with self._open(limited=False) as stream:
            return head_of(stream.read(HEAD_BYTES + 1))

    @cached_property
    def text_head(self) -> TextHead | None:
        """Returns the file's first 64 KiB as text with its encoding, or None for binary data.

        Colour codes and line prefixes are not removed.
        """
        # plain ASCII needs no slow encoding detection
        if not self.head.translate(None, _PLAIN):
            return TextHead("utf_8", self.head.decode())
        return decode_head(self.head)

    def opening(self, size: int) -> str:
        """Returns the file's first `size` bytes as text, even if the file is over the size limit.

        Colour codes and line prefixes are not removed.
        """
        with self._open(limited=False) as stream:
            return stream.read(size).decode(self._encoding, "replace")

    def data(self) -> bytes:
        """Returns the whole content, decompressed."""
        self.check_size()
        with self._open() as stream:
            return stream.read()

    def check_size(self) -> None:
        """Raises `ParseError` if the content, once decompressed, is over the size limit."""
        with self._open() as stream:
            while self._is_compressed and not self._size_checked and stream.read(_BLOCK):
                pass
        self._size_checked = True

    def blocks(
        self, *, split_long_lines: bool = False, is_uniform: bool = False
    ) -> Iterator[tuple[int, str]]:
        """Yields the text in blocks of whole lines, as (number of the first line, block).

        Each block is cleaned of colour codes, line prefixes and markup. Set `is_uniform` if one
        tool wrote the whole file. A first block that needs no cleaning then turns cleaning off for
        the rest, to save time.
        """
        tidier, is_tidy = Tidier(self._warn), self.is_tidy
        for number, raw in self._raw_blocks(self._encoding, split_long_lines):
            block = raw if is_tidy and "\0" not in raw else tidier.tidy(raw)
            is_tidy = is_tidy or (is_uniform and number == 1 and block == raw)
            yield number, block

    def encoded_blocks(self, *, split_long_lines: bool = False) -> Iterator[tuple[int, bytes]]:
        """Yields the text in blocks of whole lines, as raw UTF-8, for worker processes."""
        # Latin-1 keeps every byte as it is, and costs nothing.
        read_as, write_as = self._encoding, "utf_8"
        if read_as == "utf_8":
            read_as = write_as = "latin_1"
        for number, block in self._raw_blocks(read_as, split_long_lines):
            yield number, block.encode(write_as)

    def _raw_blocks(self, encoding: str, split_long_lines: bool) -> Iterator[tuple[int, str]]:
        number = 1
        self.check_size()
        with self._open() as stream, io.TextIOWrapper(stream, encoding, "replace") as text:
            while block := text.read(_BLOCK):
                rest = text.readline(MAX_LINE)
                if len(rest) == MAX_LINE and not split_long_lines:
                    cause = f"a line is longer than the limit of {MAX_LINE >> 20} MiB"
                    raise ParseError(self.name, cause, number + block.count("\n"))
                if "\0" in block:
                    self._warn(
                        "the file has NUL bytes, so some text may be lost; save it again as UTF-8"
                    )
                if _SPACES_READ_AS_UTF_16 in block and encoding.startswith("utf_16"):
                    self._warn(f"{MIXED_ENCODINGS}, and only the UTF-16 was read")
                block += rest
                yield number, block
                number += block.count("\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields (line number, line), cleaned of colour codes, line prefixes and markup.

        Only the last line can lack its newline.
        """
        for first, block in self.blocks():
            yield from enumerate(io.StringIO(block, newline="\n"), first)

    def one_of(self, runs: Sequence[_Run], usual: int = 0) -> _Run:
        """Picks one of the program runs that a parser found in this input, and records their count.

        Returns the run that the user selected, or else `runs[usual]`. The runs are separate
        measurements, and must not be added up.
        """
        self.runs = max(self.runs, len(runs))
        if self.run is None and len(runs) > 1:
            self.shown_run = usual
        return runs[min(usual if self.run is None else self.run, len(runs) - 1)]

    @cached_property
    def _encoding(self) -> str:
        if self.text_head:
            return self.text_head.encoding
        is_mixed = _SPACES_IN_UTF_16 in self.head
        raise NoReportError(
            self.name, MIXED_ENCODINGS if is_mixed else "a binary file, not a report"
        )

    def _warn(self, text: str) -> None:
        self.warnings[f"{self.name}: {text}"] = None

    @contextmanager
    def _open(self, *, limited: bool = True) -> Iterator[io.BufferedReader[_Metered]]:
        try:
            with self._opener() as file:
                size = file.seek(0, io.SEEK_END)
                file.seek(0)
                compressed = self._is_compressed = file.read(2) == b"\x1f\x8b"
                file.seek(0, io.SEEK_END)  # drops the buffer, which would be a separate chunk
                file.seek(0)
                content = gzip.GzipFile(fileobj=file) if compressed else file

                def check(delivered: int) -> None:
                    if limited:
                        self._check_size(max(size, delivered))
                    self._on_read(file.tell() / max(size, 1))

                def cut_short() -> None:
                    self._warn("the compressed data ends early; the gzip file is truncated")

                if limited:
                    self._check_size(size)
                # One read of the whole size avoids a copy. gzip returns only what it has buffered.
                chunk_size = _BLOCK if compressed else max(size, _BLOCK)
                metered = _Metered(cast(io.BufferedIOBase, content), check, cut_short, chunk_size)
                yield io.BufferedReader(metered, HEAD_BYTES)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ParseError(self.name, f"damaged gzip data ({error})") from error
        except OSError as error:
            self.had_io_error = True
            raise ParseError(self.name, (error.strerror or str(error)).lower()) from error

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            limit = f"{self.max_bytes / (1 << 20):g} MiB"
            raise ParseError(self.name, f"larger than the limit of {limit}; --max-size raises it")


class _Metered(io.RawIOBase):
    """Wraps a stream, and reports the number of bytes read to the callback `check`.

    The caller uses that number to show progress and to enforce the size limit. If a gzip stream is
    truncated, the callback `cut` is called, and the data read so far is kept.
    """

    def __init__(
        self,
        content: io.BufferedIOBase,
        check: Callable[[int], None],
        cut: Callable[[], None],
        chunk_size: int,
    ) -> None:
        self._content, self._check, self._cut = content, check, cut
        self._delivered, self._chunk_size = 0, chunk_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        chunk = self._next(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(self._chunk_size), b""))

    def _next(self, size: int) -> bytes:
        try:
            chunk = self._content.read1(size)
        except EOFError:
            self._cut()
            return b""
        self._delivered += len(chunk)
        self._check(self._delivered)
        return chunk
