"""Unwinds the stack of a blocked thread without stopping it."""

from __future__ import annotations

from collections.abc import Iterator

from ctview.live.perf.eh_frame import BP, IP, SP, Rule
from ctview.live.perf.memory import read_memory
from ctview.live.perf.unwind import Unwinder, Walk, Words
from ctview.live.waits.causes import Call

_LARGEST_FRAME = 128 << 10
_DIRECT_CALL = b"\xe8"


def walk_blocked(tid: int, call: Call, word: Words, unwinder: Unwinder) -> Walk:
    """Unwinds without the frame pointer, which /proc does not tell."""
    walk = unwinder.walk({SP: call.sp, IP: call.ip}, word)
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
