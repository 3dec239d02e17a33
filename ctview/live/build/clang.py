"""Has Clang write traces, finds them, and leaves the build's folders as they would have been."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from ctview.live.build.json_backups import TRACE_HEAD, Keepsakes

_OVERRIDE, _FLAG = "CCC_OVERRIDE_OPTIONS", "-ftime-trace"
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_PID = re.compile(rb'"pid": ?(\d+)')
_END = re.compile(rb'"beginningOfTime": ?(\d+)\s*}\s*$')


@dataclass(frozen=True)
class Trace:
    path: str  # of ctview's own copy
    pid: int
    began: float  # seconds since the epoch
    source: str
    folder: str


@dataclass
class _Order:
    """A compile that has been announced, and the places where its trace may come."""

    source: str
    folder: str
    paths: list[str]
    time: int


class Traces:
    """Not thread-safe. Clang announces each compile with a fragment of a compilation database."""

    def __init__(self, command: Sequence[str]) -> None:
        self.warnings: dict[str, None] = {}
        has_blank = any(map(str.isspace, tempfile.gettempdir()))  # it would split the option
        self._home = tempfile.mkdtemp(prefix="ctview-", dir="/tmp" if has_blank else None)
        self._store = tempfile.mkdtemp(dir=self._home)
        self._inbox = tempfile.mkdtemp(dir=self._home)
        os.chmod(self._home, 0o711)  # a build may change its user, and Clang must still get in
        os.chmod(self._inbox, 0o733)
        self._keepsakes = Keepsakes(self._store)
        self._keepsakes.search([".", *filter(os.path.isdir, command[1:])])
        self._orders: list[_Order] = []
        self._overdue: list[_Order] = []
        self._users: set[str] = set()  # paths that the user's own flags asked for
        self._taken: dict[str, tuple[int, int]] = {}  # path: time and size, for what stays there

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Each `^` puts a word first, so that a -ftime-trace=PATH of the user wins."""
        edits = f"^{_FLAG} ^-Qunused-arguments ^{self._inbox} ^-gen-cdb-fragment-path"
        return {_OVERRIDE: f"{inherited.get(_OVERRIDE) or '#'} {edits}"}

    def expect(self, source: str, folder: str, arguments: Sequence[str], time: int) -> None:
        """For a compile with -MJ, which Clang does not announce."""
        outputs = [word for before, word in pairwise(arguments) if before == "-o"]
        output = outputs[-1] if outputs else os.path.basename(source)
        self._order(source, folder, output, [_FLAG, *arguments], time)

    def listen(self) -> bool:
        """Whether a compile has been announced since the last call."""
        names = os.listdir(self._inbox)
        for name in names:
            path = os.path.join(self._inbox, name)
            with suppress(OSError, ValueError), open(path, "rb") as file:
                text = file.read().decode("latin-1")
                if text.rstrip().endswith("]},"):  # or it is still being written
                    os.unlink(path)
                    self._announced(text, os.fstat(file.fileno()).st_mtime_ns)
        return bool(names)

    def collect(self, oldest_running: int) -> Iterator[Trace]:
        """The finished traces. Compiles announced before `oldest_running` are over."""
        orders, self._orders = self._orders, []
        for order in orders:
            if trace := self._take(order, is_last=False):
                yield trace
            else:
                (self._orders if order.time >= oldest_running else self._overdue).append(order)

    def collect_last(self) -> Iterator[Trace]:
        self.listen()
        orders, self._orders, self._overdue = [*self._orders, *self._overdue], [], []
        yield from filter(None, (self._take(order, is_last=True) for order in orders))

    def close(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)

    def _announced(self, fragment: str, time: int) -> None:
        words = [_unescaped(word) for word in _STRING.findall(fragment)]
        split = words.index("arguments")
        fields = dict(zip(words[:split:2], words[1:split:2], strict=True))
        source, folder, output = (fields.get(key, "") for key in ("file", "directory", "output"))
        self._order(source, folder, output, words[split + 1 :], time)

    def _order(
        self, source: str, folder: str, output: str, arguments: Sequence[str], time: int
    ) -> None:
        flags = [word for word in arguments if word.partition("=")[0] == _FLAG]
        stem = os.path.splitext(os.path.basename(source))[0]
        names = [f"{os.path.splitext(output)[0]}.json"]
        names += [
            f"{word}{stem}.json" for before, word in pairwise(arguments) if before == "-dumpdir"
        ]
        if not {"-fsyntax-only", "-M", "-MM"}.isdisjoint(arguments):
            names.append(".json")  # Clang 14 takes the name from an output that it does not have
        if target := "".join(flags[-1:]).partition("=")[2]:
            names = [target, *(os.path.join(target, os.path.basename(name)) for name in names)]
        paths = [os.path.realpath(os.path.join(folder, name)) for name in names if "\0" not in name]
        for path in paths:
            if len(flags) > 1:
                self._users.add(path)
            else:
                self._keepsakes.keep(path)
        self._orders.append(_Order(source, folder, paths, time))

    def _take(self, order: _Order, *, is_last: bool) -> Trace | None:
        began = self._keepsakes.began
        for path in order.paths:
            with suppress(OSError):
                stat = os.stat(path)
                version = stat.st_mtime_ns, stat.st_size
                is_new = stat.st_ctime_ns >= began and self._taken.get(path) != version
                if not (is_new and os.path.isfile(path)):
                    continue
                with open(path, "rb") as file:
                    head = file.read(256)
                    file.seek(max(0, stat.st_size - 64))
                    pid, end = _PID.search(head), _END.search(file.read())
                if not head.startswith(TRACE_HEAD):
                    continue
                if pid and end:
                    if 1000 * int(end[1]) < began:  # an old one, copied or put back
                        continue
                    copy = os.path.join(self._store, f"{os.urandom(8).hex()}.json")
                    try:
                        shutil.copyfile(path, copy)
                    except OSError as error:
                        self.warnings[f"a trace could not be kept: {error.strerror}"] = None
                        raise
                    finally:
                        self._tidy(path, version)
                    return Trace(copy, int(pid[1]), int(end[1]) / 1e6, order.source, order.folder)
                if is_last:  # cut short by a signal
                    self._tidy(path, version)
        return None

    def _tidy(self, path: str, version: tuple[int, int]) -> None:
        self._taken[path] = version
        try:
            if path not in self._users and not self._keepsakes.undo(path):
                self.warnings[f"Clang wrote its trace over {path}, which was there before"] = None
        except OSError as error:
            self.warnings[f"the trace {path} could not be removed: {error.strerror}"] = None


def _unescaped(word: str) -> str:
    """Clang escapes as YAML does, which for paths is as Python does."""
    if "\\" not in word:
        return os.fsdecode(word.encode("latin-1"))
    try:
        return word.replace("\\_", "\\xa0").encode("latin-1").decode("unicode_escape")
    except UnicodeDecodeError:
        return word
