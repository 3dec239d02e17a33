"""Unwinds the stack of a blocked thread without stopping it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

from ctview.live.perf.code_files import CodeFile
from ctview.live.perf.eh_frame import Rule
from ctview.live.perf.memory import read_memory
from ctview.live.perf.unwind import GAP, Unwinder, Walk, Words
from ctview.live.processors.description import Branch
from ctview.live.waits.causes import BlockedCall

_LARGEST_FRAME = 128 << 10
_LARGEST_CALLER_OF_LEAF = 4 << 10  # bytes of its frame that lie below its return address
_STUB_SIZE, _LARGEST_FUNCTION = 24, 64 << 10  # bytes
_MAX_TAIL_CALLS = 2  # in a row

# By file: for a function's offset and a leaf's name and offset, where the calls end in the function
_CALL_ENDS = WeakKeyDictionary[CodeFile, dict[tuple[int, str, int], list[int]]]()


def walk_blocked(tid: int, call: BlockedCall, word: Words, unwinder: Unwinder) -> Walk:
    """Unwinds the stack of a blocked thread, given only its stack and instruction pointers.

    /proc does not report the frame pointer or the link register, so they are inferred if needed.
    """
    numbers = unwinder.processor.registers
    walk = unwinder.walk({numbers.sp: call.sp, numbers.ip: call.ip}, word)
    if walk.is_whole:
        return walk
    rule, sites = unwinder.step_at(call.ip)[1], CallSites(unwinder, partial(read_memory, tid))
    if isinstance(rule, Rule) and not rule.saved_ip:
        return _unwind_from_leaf(walk, rule, word, unwinder, sites) or walk
    return _with_frame_pointer(walk, word, unwinder, sites)


def _with_frame_pointer(walk: Walk, word: Words, unwinder: Unwinder, sites: CallSites) -> Walk:
    """Resumes unwinding a stack where `walk` stopped because the frame pointer was unknown.

    The stack is searched for a frame pointer that works. Returns `walk` unchanged if there is none.
    """
    numbers, (ip, sp, bp) = unwinder.processor.registers, walk.last
    rule = unwinder.step_at(ip)[1]
    if walk.is_whole or bp or not (isinstance(rule, Rule) and rule.base == numbers.bp):
        return walk
    start = ip - rule.distance
    for bp, is_certain in _frame_pointers(unwinder, sites, word, sp, start):
        rest = unwinder.walk({numbers.ip: ip, numbers.sp: sp, numbers.bp: bp}, word)
        # What an earlier call from this function left on the stack leads through it once more.
        is_repeated = any(function == start for function, _ in rest.calls[1:])
        if rest.is_whole and (is_certain or not is_repeated):
            return rest._replace(places=walk.places[:-1] + rest.places)
    return walk


def _frame_pointers(
    unwinder: Unwinder, sites: CallSites, word: Words, sp: int, function: int
) -> Iterator[tuple[int, bool]]:
    """Scans the stack for possible values of the frame pointer of `function`.

    Yields `(frame pointer, is_certain)`. A return address is stored beside each saved frame
    pointer. A value is certain if the instruction before that address calls `function` directly.
    """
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


def _unwind_from_leaf(
    walk: Walk, rule: Rule, word: Words, unwinder: Unwinder, sites: CallSites
) -> Walk | None:
    """Continues unwinding from a leaf function whose return address is only in the link register.

    /proc does not show that register, so the leaf's caller is inferred in three steps:
    1. Find the nearest return address on the stack. The leaf's caller saved it there.
    2. Decode the call instruction before that address. Its target is the leaf's caller.
    3. Look in the caller for calls that can reach the leaf. A unique call is the missing frame.

    Returns the complete stack, or None on failure.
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
    """Unwinds a stack again, guessing that the link register holds the address `link`.

    Returns the new stack if it passes two checks, and otherwise None:
    - The stack must be complete.
    - The second frame from the top must have its return address at the stack address `slot`.
    """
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


class CallSites:
    """Decodes call instructions in a process, to recover frames that its stack does not record.

    `read` takes an address and a size, and returns the process's memory there.
    """

    def __init__(self, unwinder: Unwinder, read: Callable[[int, int], bytes]) -> None:
        self._step_at, self._read = unwinder.step_at, read
        self._instructions = unwinder.processor.instructions
        self._reaching: dict[tuple[int, int, int], bool] = {}

    def call_before(self, address: int) -> Branch | None:
        """Returns the call instruction just before a return address, or None."""
        size = self._instructions.call_size
        for branch in self._instructions.branches(self._read(address - size, size), address - size):
            if branch.is_call:
                return branch
        return None

    def past_stub(self, target: int) -> int:
        """Returns the function that a PLT stub jumps to, or `target` itself if it is not a stub."""
        slot = self._instructions.stub_slot(self._read(target, _STUB_SIZE), target)
        return int.from_bytes(self._read(slot, 8), "little") if slot else target

    def leading_to(self, leaf: int, target: int) -> list[int]:
        """Returns the return address of each call in the function `target` that may lead to `leaf`.

        `target` is the address of a function or of its PLT stub. `leaf` is the address of another
        function. An indirect call could lead anywhere. So if any direct call leads to `leaf`, all
        indirect calls are listed too. Otherwise the list is empty.
        """
        function = self.past_stub(target)
        file, offset = self._step_at(function)[0]
        leaf_file, leaf_offset = self._step_at(leaf)[0]
        if not (file and leaf_file):
            return []
        cached, key = _CALL_ENDS.setdefault(file, {}), (offset, leaf_file.name, leaf_offset)
        if key not in cached:
            calls = [branch for branch in self._branches(function) if branch.is_call]
            ends = [call.end for call in calls if call.target and self._reaches(call.target, leaf)]
            if ends:
                ends += [call.end for call in calls if call.target is None]
            cached[key] = [end - function for end in ends]
        return [function + distance for distance in cached[key]]

    def _branches(self, function: int) -> Iterator[Branch]:
        """Yields a function's calls, and its jumps to other functions."""
        file, offset = self._step_at(function)[0]
        size = file.function_size(offset) if file else 0
        if size <= _LARGEST_FUNCTION:
            for branch in self._instructions.branches(self._read(function, size), function):
                if branch.is_call or branch.target not in range(function, function + size):
                    yield branch

    def _reaches(self, target: int, leaf: int, jumps: int = _MAX_TAIL_CALLS) -> bool:
        """Returns whether a call to `target` reaches the function `leaf`, directly or by tail
        calls.
        """
        key = target, leaf, jumps
        if key not in self._reaching:
            function = self.past_stub(target)
            onward = self._branches(function) if jumps else ()
            self._reaching[key] = function == leaf or any(
                self._reaches(branch.target, leaf, jumps - 1)
                for branch in onward
                if branch.target and not branch.is_call
            )
        return self._reaching[key]
