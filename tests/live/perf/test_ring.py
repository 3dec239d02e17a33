"""The ring buffer, with a file in place of the kernel's, so that pages can have any size."""

import mmap
import os
import resource
import struct

import pytest

from ctview.live.perf import ring
from ctview.live.processors.aarch64 import AARCH64

HEAD, TAIL = 1024, 1032  # in struct perf_event_mmap_page
WORD = struct.Struct("Q")


@pytest.fixture(params=[4 << 10, 16 << 10, 64 << 10], ids=["4K", "16K", "64K"])
def page(request, monkeypatch, tmp_path):
    def open_file(event, tid, cpu):
        descriptor = os.open(tmp_path / "ring", os.O_RDWR | os.O_CREAT)
        os.ftruncate(descriptor, 4 << 20)
        return descriptor

    monkeypatch.setattr(mmap, "PAGESIZE", request.param)
    monkeypatch.setattr(ring, "open_event", open_file)
    monkeypatch.setattr(ring, "HOST", AARCH64)
    return request.param


def word(buffer, offset):
    return WORD.unpack(os.pread(buffer.descriptor, WORD.size, offset))[0]


def write_sample(buffer, page, time):
    """Does as the kernel would, and returns the record."""
    record = struct.pack("I2xH8xQ", ring.SAMPLE, 5000, time).ljust(5000, bytes([time]))
    head = word(buffer, HEAD)
    room = buffer.size - head % buffer.size
    os.pwrite(buffer.descriptor, record[:room], page + head % buffer.size)
    os.pwrite(buffer.descriptor, record[room:], page)
    os.pwrite(buffer.descriptor, WORD.pack(head + len(record)), HEAD)
    return time, ring.SAMPLE, record


@pytest.mark.parametrize("cpus", [1, 8, 64, 256])
@pytest.mark.parametrize("may_lock", [64 << 10, 8 << 20])
def test_rings_are_a_power_of_two_of_pages_and_fit_the_allowance(page, cpus, may_lock, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (may_lock, may_lock))
    monkeypatch.setattr(ring, "setting", lambda name, default: 512 + page // 1024)
    rings = ring.Rings(0, 0, ring.ring_size(cpus), complete=True)
    sizes = [rings.steady.size, rings.full.size, rings.callers.size]
    rings.close()
    assert all(size % page == 0 and size.bit_count() == 1 for size in sizes)
    assert cpus * (sum(sizes) + 3 * page) <= cpus * ((512 << 10) + page) + may_lock


def test_records_are_whole_across_the_end_of_the_smallest_ring(page):
    buffer = ring.Ring(0, 0, ring.smallest_ring())
    assert buffer.size >= page
    for time in range(0, 60, 2):
        written = [write_sample(buffer, page, time), write_sample(buffer, page, time + 1)]
        assert buffer.read() == written
    assert word(buffer, TAIL) == word(buffer, HEAD) > 4 * buffer.size
    buffer.close()


def test_records_are_read_between_two_barriers_and_then_the_tail_moves(page, monkeypatch):
    tails = []

    def change_the_record():
        tails.append(word(buffer, TAIL))
        os.pwrite(buffer.descriptor, WORD.pack(len(tails)), page + 16)
        write_sample(buffer, page, 9)  # after the head was read, so it must wait

    monkeypatch.setattr(ring, "full_barrier", lambda: change_the_record)
    buffer = ring.Ring(0, 0, ring.smallest_ring())
    write_sample(buffer, page, 0)
    assert [time for time, _, _ in buffer.read()] == [1]
    assert (tails, word(buffer, TAIL)) == ([0, 0], 5000)
    buffer.close()


def test_there_is_a_barrier_without_libatomic(monkeypatch):
    def absent(name):
        raise OSError(name)

    results = []
    take = ring.LIBC.sem_trywait
    monkeypatch.setattr(ring.ctypes, "PyDLL", absent)
    monkeypatch.setattr(ring.LIBC, "sem_trywait", lambda at: results.append(take(at)))
    fence = ring.full_barrier.__wrapped__()
    fence()
    fence()
    assert results == [0, 0]  # only a call that succeeds synchronizes memory
