"""Samples the time in which no watched thread runs, and where they wait. It stops nothing."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial

from ctview.live import procfs
from ctview.live.pause.family import Family, Member
from ctview.live.perf.eh_frame import BP, IP, SP, Rule
from ctview.live.perf.memory import LiveStack, read_memory
from ctview.live.perf.tally import WAITING, Tally
from ctview.live.perf.unwind import CUT, Stack, Unwinder, Walk, Words
from ctview.live.stillness import Stillness

_FUTEX, _FOR_CHILD = b"202", (b"61", b"247")  # wait4 and waitid
_LARGEST_FRAME = 128 << 10
_DIRECT_CALL = b"\xe8"
_LONGEST = 0.5  # seconds that one look may stand for; ctview may have been suspended


class WaitingThreads:
    """Charges idle time to the thread that has worked most, unless that waits for another."""

    def __init__(self) -> None:
        self._looked, self._stillness = time.monotonic(), Stillness()
        self._stack: Stack | None = None  # where they waited at the last look

    def count_again(self, pids: Iterable[int], tally: Tally) -> bool:
        """Repeats the last sample if none of these processes has run since, and says so."""
        if not (self._stack and self._stillness.holds(pids)):
            self._stack = None
            return False
        tally.add(WAITING, self._stack, self._elapsed())
        return True

    def count(self, family: Family, tally: Tally) -> None:
        elapsed, self._stack = self._elapsed(), None
        threads = []
        for member in family.members.values():
            process = member.stat
            for tid in procfs.thread_ids(process):
                stat = process if process.threads == 1 else procfs.stat(process.pid, tid)
                if stat and stat.state in "RTt":  # a stopped job is not waiting of its own accord
                    return
                if stat and stat.state != "Z":
                    threads.append((procfs.thread_times(process.pid, tid)[0], tid, member))
        threads.sort(key=lambda each: each[:2], reverse=True)
        tids = {tid for _, tid, _ in threads}
        calls = ((member, tid, _call(member, tid)) for _, tid, member in threads)
        first = next(calls, None)
        if first and _waits_for_another(first[2], tids):
            first = next((each for each in calls if not _waits_for_another(each[2], tids)), first)
        if not first or first[2] == [b"running"]:
            return
        member, tid, call = first
        stack = member.stack(tid, partial(_walk, tid, call)) if call else (CUT,)
        if _call(member, tid) != call and stack[-1] is CUT:
            return  # it woke meanwhile
        self._stack = stack
        tally.add(WAITING, stack, elapsed)

    def _elapsed(self) -> float:
        before, self._looked = self._looked, time.monotonic()
        return min(self._looked - before, _LONGEST)


def _call(member: Member, tid: int) -> list[bytes]:
    """Returns a blocked thread's system call, arguments, sp and ip; nothing without permission."""
    return (procfs.read(f"/proc/{member.stat.pid}/task/{tid}/syscall") or b"").split()


def _waits_for_another(call: list[bytes], tids: set[int]) -> bool:
    """Says whether it waits for a child, or joins a thread: that waits on the thread's id."""
    return bool(call) and (
        call[0] in _FOR_CHILD or (call[0] == _FUTEX and int(call[3], 16) in tids)
    )


def _walk(tid: int, call: list[bytes], unwinder: Unwinder) -> Walk:
    """Unwinds without the frame pointer, which /proc does not tell."""
    word = LiveStack(tid).word
    walk = unwinder.walk({SP: int(call[-2], 16), IP: int(call[-1], 16)}, word)
    ip, sp, bp = walk.last
    rule = unwinder.step_at(ip)[1]
    if walk.is_whole or bp or not (isinstance(rule, Rule) and rule.base == BP):
        return walk
    start = ip - rule.distance
    for bp, is_certain in _frame_pointers(tid, unwinder, word, sp, start):
        rest = unwinder.walk({IP: ip, SP: sp, BP: bp}, word)
        # What an earlier call from this function left on the stack leads through it once more.
        if rest.is_whole and (is_certain or all(other != start for other, _ in rest.calls[1:])):
            return rest._replace(places=walk.places[:-1] + rest.places)
    return walk


def _frame_pointers(
    tid: int, unwinder: Unwinder, word: Words, sp: int, function: int
) -> Iterator[tuple[int, bool]]:
    """Yields where the function's frame may be, and whether a direct call to it returns there."""
    file = unwinder.step_at(function)[0][0]
    for bp in range(sp + 15 & ~15, sp + _LARGEST_FRAME, 16):
        caller = word(bp + 8)
        place, rule = unwinder.step_at(caller - 1) if caller else (None, None)
        if place and rule:
            code = read_memory(tid, caller - 5, 5)
            target = caller + int.from_bytes(code[1:], "little", signed=True)
            is_direct = code.startswith(_DIRECT_CALL) and place[0] is file
            if target == function or not is_direct:
                yield bp, is_direct
