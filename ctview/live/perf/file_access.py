"""Classifies the access pattern of each memory-mapped file from the addresses of major faults."""

from __future__ import annotations

from collections import Counter
from zlib import crc32

from ctview.live.perf.maps import Mapping
from ctview.live.procfs import PAGE
from ctview.model.display import as_text
from ctview.model.faults import AccessOrder, FileAccess, encode_accesses

_MIN_SAMPLES = 30
_MAX_FILES, _MAX_PAGES, _MAX_THREADS, _MAX_STRIDES = 64, 2048, 256, 256
_WINDOW = max(128 << 10, 32 * PAGE)  # bytes; by default, the kernel reads this much around a fault
# Other faults in a fault's window. With read-ahead there is at most one, and near this number
# reading ahead was measured to be as fast as reading single pages.
_DENSE = 1.8
_BLOCK = 32 << 20  # bytes; the extent is counted in these
_SAME_READ = 20_000_000  # ns; threads that wait for the same read each take a major fault


class FileAccesses:
    """Tracks the major page faults in each memory-mapped file.

    To bound memory use, only the files with the most faults are kept.
    """

    def __init__(self) -> None:
        self._files: dict[str, _FileFaults] = {}

    def add(
        self, mapping: Mapping | None, tid: int, address: int, when: int, weight: float
    ) -> None:
        """Records a sample that represents `weight` major faults. `when` is in nanoseconds."""
        if mapping is None or not mapping.name.startswith("/"):
            return
        if mapping.name not in self._files:
            if len(self._files) >= _MAX_FILES:
                del self._files[min(self._files, key=lambda name: self._files[name].samples)]
            self._files[mapping.name] = _FileFaults()
        self._files[mapping.name].add(tid, address - mapping.shift, when, weight)

    def fact(self) -> str:
        """Returns each mapped file's access pattern, as text to save in the profile.

        The text is stored under the key `FILE_ACCESS`. It is empty if no file has enough major
        faults.
        """
        accesses = {}
        for name, faults in self._files.items():
            if faults.samples >= _MIN_SAMPLES:
                accesses[as_text(name)] = faults.access()
        return encode_accesses(accesses) if accesses else ""


class _FileFaults:
    def __init__(self) -> None:
        self.samples, self._faults = 0, 0.0
        self._last_page: dict[int, int] = {}  # by thread
        self._forward = self._backward = self._adjacent = 0
        self._strides: list[float] = []  # recent ones, in pages
        self._blocks: dict[int, tuple[int, int]] = {}  # the lowest and highest offset in each
        # Whole windows are followed or not, so that neighbours and repeats are still seen.
        self._one_window_in = 1
        self._pages: dict[int, tuple[int, int]] = {}  # the time of the last read, and the reads
        self._access: FileAccess | None = None

    def add(self, tid: int, offset: int, when: int, weight: float) -> None:
        self.samples, self._faults, self._access = self.samples + 1, self._faults + weight, None
        page = offset // PAGE
        if step := page - self._last_page.pop(tid, page):
            self._count_step(step / weight)
        if len(self._last_page) >= _MAX_THREADS:
            del self._last_page[next(iter(self._last_page))]
        self._last_page[tid] = page
        low, high = self._blocks.get(offset // _BLOCK, (offset, offset))
        self._blocks[offset // _BLOCK] = min(low, offset), max(high, offset)
        if self._is_tracked(page):
            last_read, reads = self._pages.get(page, (when, 1))
            if when - last_read > _SAME_READ:
                reads += 1
            self._pages[page] = when, reads
        while len(self._pages) > _MAX_PAGES:
            self._one_window_in *= 2
            self._pages = {
                number: seen for number, seen in self._pages.items() if self._is_tracked(number)
            }

    def access(self) -> FileAccess:
        if self._access is None:
            strides = sorted(self._strides) or [0]
            stride = round(strides[len(strides) // 2]) * PAGE
            # A block with few faults counts whole, as the accesses may have gone anywhere in it.
            lowest, highest = min(self._blocks.values())[0], max(self._blocks.values())[1]
            extent = min(len(self._blocks) * _BLOCK, highest - lowest + PAGE)
            self._access = FileAccess(self._order(), stride, extent)
        return self._access

    def _count_step(self, pages: float) -> None:
        if pages > 0:
            self._forward += 1
        else:
            self._backward += 1
        if abs(pages) <= 3:
            self._adjacent += 1
        self._strides.append(abs(pages))
        if len(self._strides) > _MAX_STRIDES:
            del self._strides[::2]

    def _is_tracked(self, page: int) -> bool:
        window = page * PAGE // _WINDOW
        return crc32(b"%d" % window) % self._one_window_in == 0

    def _order(self) -> AccessOrder:
        reads = sum(count for _, count in self._pages.values())
        if reads > 1.5 * len(self._pages):
            return AccessOrder.REPEATED
        steps = self._forward + self._backward
        if steps >= _MIN_SAMPLES / 2:
            if self._adjacent >= 0.75 * steps:
                return AccessOrder.PAGE_BY_PAGE
            if max(self._forward, self._backward) >= 0.9 * steps:
                return AccessOrder.IN_ORDER
        windows = Counter(page * PAGE // _WINDOW for page in self._pages)
        pairs = sum(count * (count - 1) for count in windows.values())
        neighbours = pairs / max(len(self._pages), 1) * self._faults / self.samples
        return AccessOrder.DENSE if neighbours >= _DENSE else AccessOrder.SCATTERED
