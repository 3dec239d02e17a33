"""Unwinds the stack of a blocked thread without stopping it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ctview.live.perf.eh_frame import Rule
from ctview.live.perf.memory import read_memory
from ctview.live.perf.unwind import GAP, Unwinder, Walk, Words
from ctview.live.waits.call_sites import CallSites
from ctview.live.waits.causes import Call

_LARGEST_FRAME = 128 << 10
_LARGEST_CALLER_OF_LEAF = 4 << 10  # bytes of its frame that lie below its return address


def walk_blocked(tid: int, call: Call, word: Words, unwinder: Unwinder) -> Walk:
    """Unwinds without the frame pointer and the link register, which /proc does not tell."""
    numbers = unwinder.processor.registers
    walk = unwinder.walk({numbers.sp: call.sp, numbers.ip: call.ip}, word)
    if walk.is_whole:
        return walk
    rule, sites = unwinder.step_at(call.ip)[1], CallSites(unwinder, partial(read_memory, tid))
    if isinstance(rule, Rule) and not rule.saved_ip:
        return _past_leaf(walk, rule, word, unwinder, sites) or walk
    return _with_frame_pointer(walk, word, unwinder, sites)


def _with_frame_pointer(walk: Walk, word: Words, unwinder: Unwinder, sites: CallSites) -> Walk:
    """Goes on with a walk that has ended for lack of the frame pointer."""
    numbers, (ip, sp, bp) = unwinder.processor.registers, walk.last
    rule = unwinder.step_at(ip)[1]
    if walk.is_whole or bp or not (isinstance(rule, Rule) and rule.base == numbers.bp):
        return walk
    start = ip - rule.distance
    for bp, is_certain in _frame_pointers(unwinder, sites, word, sp, start):
        rest = unwinder.walk({numbers.ip: ip, numbers.sp: sp, numbers.bp: bp}, word)
        # What an earlier call from this function left on the stack leads through it once more.
        if rest.is_whole and (is_certain or all(other != start for other, _ in rest.calls[1:])):
            return rest._replace(places=walk.places[:-1] + rest.places)
    return walk


def _frame_pointers(
    unwinder: Unwinder, sites: CallSites, word: Words, sp: int, function: int
) -> Iterator[tuple[int, bool]]:
    """Yields where the function's frame may be, and whether a direct call to it returns there."""
    file = unwinder.step_at(function)[0][0]
    for bp in range(sp + 15 & ~15, sp + _LARGEST_FRAME, 16):
        caller = word(bp + 8) & unwinder.mask
        place, rule = unwinder.step_at(caller - 1) if caller else (None, None)
        if place and rule:
            call = sites.call_before(caller)
            target = sites.past_stub(call.target) if call and call.target else None
            is_direct = target is not None and place[0] is file
            if target == function or not is_direct:
                yield bp, is_direct


def _past_leaf(
    walk: Walk, rule: Rule, word: Words, unwinder: Unwinder, sites: CallSites
) -> Walk | None:
    """Goes on from a function whose return address is only in the link register.

    The nearest return address on the stack is its caller's, and the call before that address names
    that caller. If just one call in the caller can lead to the leaf, that is the missing frame.
    """
    ip, sp, _ = walk.last
    bottom = sp + rule.offset
    for slot in range(bottom, bottom + _LARGEST_CALLER_OF_LEAF, 8):
        address = word(slot) & unwinder.mask
        call = sites.call_before(address) if unwinder.step_at(address - 1)[1] else None
        if not call:
            continue
        links = sites.leading_to(ip - rule.distance, call.target) if call.target else []
        if links and (whole := _through_link(walk, links[0], slot, word, unwinder, sites)):
            if len(links) == 1:
                return whole
            return whole._replace(places=[*walk.places, GAP, *whole.places[2:]])
        # Any frame record but one at the very bottom may be left from a call that has returned.
        if slot == bottom + 8 and (
            rest := unwinder.walk_from_return(address, slot + 8, word(bottom), word)
        ):
            return rest._replace(places=[*walk.places, GAP, *rest.places])
    return None


def _through_link(
    walk: Walk, link: int, slot: int, word: Words, unwinder: Unwinder, sites: CallSites
) -> Walk | None:
    """Returns the whole walk with this link register, if the caller's rule reads that slot."""
    numbers, (ip, sp, _) = unwinder.processor.registers, walk.last
    rule = unwinder.step_at(link - 1)[1]
    if not (numbers.link and isinstance(rule, Rule)):
        return None
    frame = slot - rule.saved_ip
    bp = frame - rule.offset if rule.base == numbers.bp else 0
    known = {numbers.ip: ip, numbers.sp: sp, numbers.bp: bp, numbers.link: link}
    linked = unwinder.walk(known, word)
    if len(linked.calls) < 2 or linked.calls[1][1] != frame:
        return None
    whole = _with_frame_pointer(linked, word, unwinder, sites)
    return whole if whole.is_whole else None
