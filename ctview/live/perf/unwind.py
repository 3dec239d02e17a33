"""Unwinds a copy of a thread's stack, from the innermost function to its outermost caller."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.perf.code_files import CodeFile, GeneratedCode
from ctview.live.perf.eh_frame import OUTERMOST, Computed, Rule, evaluate
from ctview.live.perf.runtimes import Layout
from ctview.live.processors import HOST, Processor

Place = tuple[CodeFile | None, int]  # and the offset in that file
Stack = tuple[Place, ...]  # innermost first
Step = tuple[Place, Rule | Computed | None]  # where an address is, and how to find its caller
Call = tuple[int, int]  # the address of a function, and its caller's stack pointer
Words = Callable[[int], int]  # gives the word at an address, or 0 if it is unknown

NOWHERE: Place = (None, 0)
CUT: Place = (None, -1)  # ends a stack whose outer callers are unknown
GAP: Place = (None, -2)  # stands where frames may be missing between two known ones
_MAX_FRAMES, _MAX_CUT_FRAMES = 2000, 127  # frames
_PUSHES = 8  # words that code without a rule may have put on the stack
_LARGEST_FRAME = 8192  # bytes; a frame pointer further away is taken for some other value
_LARGEST_SEARCHED_FRAME = 2048
_SMALL_FRAME = 256  # bytes that code without a rule may use, where calls push nothing


class Walk(NamedTuple):
    """The result of unwinding a stack: the frames found, and the registers in the last frame."""

    places: list[Place]
    is_whole: bool
    calls: list[Call]  # of the innermost places, as far as the stack pointer is known
    last: tuple[int, int, int]  # ip, sp and bp in the outermost place; 0 stands for unknown
    has_generated_code: bool = False  # then `calls` need not line up with `places`
    link: int = 0  # the link register in the outermost place, if that was interrupted

    def stack(self) -> Stack:
        """Returns the frames, innermost first, then the marker `CUT` if they are incomplete."""
        return tuple(self.places) if self.is_whole else (*self.places[:_MAX_CUT_FRAMES], CUT)


def stack_copy_reader(top: int, words: Sequence[int], beyond: Words | None = None) -> Words:
    """Returns a function that reads the word at an address from a copy of a stack.

    The copy starts at the address `top`. Other addresses are passed to `beyond`, or read as 0.
    """
    count = len(words)

    def word(address: int) -> int:
        index = address - top >> 3
        if 0 <= index < count:
            return words[index]
        return beyond(address) if beyond else 0

    return word


@cache
def _address_mask() -> int:
    """Returns the mask of the bits that a user-space address can have on this kernel.

    The width is taken from ctview's own stack address, which is at the top of the address space.
    """
    own = procfs.stat(os.getpid())
    return (1 << (own.stack.bit_length() if own and own.stack else 48)) - 1


class Unwinder:
    """Unwinds the stacks of one process.

    `step_at` returns the file, offset and unwind rule for an address. `steps` caches its results.
    """

    def __init__(
        self,
        steps: Mapping[int, Step],
        step_at: Callable[[int], Step],
        layout_of: Callable[[CodeFile], Layout | None] = lambda file: None,
        processor: Processor = HOST,
    ) -> None:
        self._steps, self.step_at, self._layout_of = steps, step_at, layout_of
        self.processor = processor
        # Removes the pointer authentication code from a return address.
        self.mask = _address_mask() if processor.signs_return_addresses else -1

    def walk(self, registers: Mapping[int, int], word: Words, chain: Sequence[int] = ()) -> Walk:
        """Unwinds a stack as far as possible.

        `registers` is keyed by DWARF register number. `word` reads the stack at an address. `chain`
        holds the return addresses that the kernel found by following frame pointers.

        If a frame of JIT-compiled code has an unknown layout, this method guesses the callers. It
        keeps the guessed frames only if they lead all the way to the thread's entry point.
        """
        walk = self._follow(registers, word, chain)
        if walk.is_whole:
            return walk
        (file, _), rule = self._step(walk.last[0])
        if rule:
            return walk
        layout = self._layout_of(file) if file else None
        if layout is None:
            return self._guess_caller_on_stack(walk, word) or walk
        onward = self._follow(registers, word, chain, into_generated=True)
        if layout is not Layout.UNKNOWN or (onward.is_whole and GAP not in onward.places):
            return onward
        return self._guess_caller_on_stack(walk, word) or (onward if onward.is_whole else walk)

    def _step(self, address: int) -> Step:
        return self._steps.get(address) or self.step_at(address)

    def _guess_caller_on_stack(self, walk: Walk, word: Words) -> Walk | None:
        """Continues unwinding from code without an unwind rule, such as assembly code or a stub.

        Each word near the top of the stack is tried as the return address, and is accepted only if
        it leads to the thread's entry point. Returns None if no word does.
        """
        numbers = self.processor.registers
        if numbers.link is not None:
            return self._guess_caller_by_link(walk, word)
        _, sp, bp = walk.last
        for at in range(sp, sp + 8 * _PUSHES, 8) if sp else ():
            if isinstance(self._step(word(at) - 1)[0][0], GeneratedCode):
                break  # that may be the caller, and going on would skip it
            for caller_bp in {bp, word(at - 8) if at > sp else bp}:
                caller = {numbers.ip: word(at) - 1, numbers.sp: at + 8, numbers.bp: caller_bp}
                rest = self._follow(caller, word, ())
                if rest.is_whole:
                    return rest._replace(places=walk.places + rest.places, calls=walk.calls)
        return None

    def _guess_caller_by_link(self, walk: Walk, word: Words) -> Walk | None:
        """Continues unwinding from code that has no unwind rule, by guessing the return address.

        This is for processors with a link register, such as AArch64. The guess comes from that
        register or from a frame record. Returns None unless the guess leads to the thread's entry
        point.
        """
        (_, sp, bp), link = walk.last, walk.link
        saved = word(bp + 8) & self.mask if sp <= bp < sp + _SMALL_FRAME else 0
        places, rest = walk.places, None
        if link and link != saved:
            if isinstance(self._step(link - 1)[0][0], GeneratedCode):
                return None
            rest = self.walk_from_return(link, sp, bp, word)
        if saved and not rest:
            # The record may be that of a caller.
            if link not in (0, saved) or self._has_return_address(range(sp, bp, 8), word):
                places = [*places, GAP]
            rest = self.walk_from_return(saved, bp + 16, word(bp), word)
        return rest and rest._replace(places=places + rest.places, calls=walk.calls)

    def walk_from_return(self, address: int, least_sp: int, bp: int, word: Words) -> Walk | None:
        """Unwinds a stack, starting in the function that contains the return address `address`.

        Returns None unless unwinding reaches the thread's entry point. `least_sp` is a lower bound
        on the function's stack pointer. `bp` is the frame pointer register. If the function saves
        the frame pointer beside its return address, `bp` gives the exact stack pointer. Otherwise
        `least_sp` is used.
        """
        numbers, rule = self.processor.registers, self._step(address - 1)[1]
        if not isinstance(rule, Rule):
            return None
        sp = least_sp
        if rule.base == numbers.sp and rule.saved_bp and rule.saved_ip == rule.saved_bp + 8:
            sp = bp - rule.saved_bp - rule.offset
            if not least_sp <= sp < least_sp + _LARGEST_FRAME:
                sp = least_sp
        rest = self._follow({numbers.ip: address - 1, numbers.sp: sp, numbers.bp: bp}, word, ())
        return rest if rest.is_whole else None

    def _has_return_address(self, slots: range, word: Words) -> bool:
        return any(self._step((word(slot) & self.mask) - 1)[0] is not NOWHERE for slot in slots)

    def _rule_by_layout(
        self, places: list[Place], sp: int, bp: int, link: int, word: Words, *, is_interrupted: bool
    ) -> tuple[Rule | None, bool]:
        """Derives an unwind rule for JIT-compiled code from the runtime's stack frame convention.

        `places` lists the frames found so far, and the rule is for the last one. `is_interrupted`
        says that this frame stopped at an arbitrary instruction, and not in a call.

        Returns `(rule, may_skip)`. `rule` is None if no rule can be derived. `may_skip` says that
        the rule may miss one caller. That happens if the function has set up no frame, so that the
        frame pointer `bp` still belongs to an outer function. The missed return address is then
        between `sp` and `bp`, or in the link register `link`.
        """
        file, numbers = places[-1][0], self.processor.registers
        layout = self._layout_of(file) if file else None
        if layout is Layout.TRAMPOLINE:  # it is called by the interpreter, and calls it
            caller = word(sp + 8) & self.mask
            if is_interrupted or self._step(caller - 1)[0][0] is not places[-2][0]:
                return None, False
            return Rule(numbers.sp, 16, -16 if bp == sp else 0), False
        if layout is None or bp % 8 or 0 < bp < sp:
            return None, False
        by_frame_pointer = Rule(numbers.bp, 16, -16)
        if layout is Layout.UNKNOWN:
            if not (sp and bp and bp - sp < _LARGEST_FRAME and word(bp + 8)):
                return None, False
            if bp - sp > _LARGEST_SEARCHED_FRAME:
                return by_frame_pointer, True
            slots = range(sp, bp, 8)
        elif not is_interrupted or numbers.link is not None:
            slots = range(0)
        elif word(sp) == bp:  # it has pushed the frame pointer, but not yet set its own
            slots = range(sp + 8, sp + 16, 8)
        elif layout is Layout.HOTSPOT and sp % 16 == 0:
            slots = range(0)
        else:
            slots = range(sp, sp + 8, 8)
        if link and link != word(bp + 8) & self.mask and self._step(link - 1)[0] is not NOWHERE:
            return by_frame_pointer, True
        return by_frame_pointer, self._has_return_address(slots, word)

    def _follow(
        self,
        registers: Mapping[int, int],
        word: Words,
        chain: Sequence[int],
        *,
        into_generated: bool = False,
    ) -> Walk:
        """Unwinds frame by frame with each function's unwind rule, until a rule is missing or
        fails.

        `chain` holds the return addresses that the kernel found by following frame pointers. The
        chain is garbage beyond a function that has no frame pointer, so it is ignored from there
        on. With `into_generated`, unwinding continues through JIT-compiled code.
        """
        steps, step_at, mask = self._steps, self.step_at, self.mask
        ip_number, sp_number, bp_number, bx_number, link_number = self.processor.registers
        ip, sp, bp = registers[ip_number], registers[sp_number], registers.get(bp_number, 0)
        link = registers.get(link_number, 0) & mask if link_number else 0
        bx_at = 0
        links, on_chain = iter(chain), bool(chain)
        place, rule = steps.get(ip) or step_at(ip)
        places: list[Place] = [place]
        calls: list[Call] = []
        is_interrupted = True  # at any instruction, as opposed to waiting in a call
        while rule is not OUTERMOST and len(places) < _MAX_FRAMES:
            caller_bp, caller_link, may_skip = bp, 0, False
            if rule is None and into_generated:
                rule, may_skip = self._rule_by_layout(
                    places, sp, bp, link, word, is_interrupted=is_interrupted
                )
            if rule is None:
                break
            if isinstance(rule, Rule):
                base, offset, saved_bp, saved_bx, distance, saved_ip = rule
                pointer = bp if base == bp_number else sp
                frame = pointer and pointer + offset
                if on_chain and base == bp_number and offset == 16 and saved_bp == -16:
                    caller, caller_bp = next(links, 0) or word(frame - 8), word(bp)
                elif frame <= sp and (saved_ip or frame < sp):  # a leaf need not have a frame
                    break
                else:
                    caller = word(frame + saved_ip) if saved_ip else link
                    if saved_bp is None:
                        caller_bp, on_chain = 0, False
                    elif saved_bp and frame + saved_bp >= sp:  # else it is popped already
                        caller_bp = word(frame + saved_bp)
                        on_chain = on_chain and caller_bp == bp != 0
                if saved_bx and frame + saved_bx >= sp:
                    bx_at = frame + saved_bx
                if frame:
                    calls.append((ip - distance, frame))
                # Inside the call, which may be the last of its line or function
                caller = (caller & mask) - 1
                is_interrupted = False
            else:
                known = dict(registers) if len(places) == 1 else {}
                known[bx_number] = word(bx_at) if bx_at else registers.get(bx_number, 0)
                known |= {ip_number: ip, sp_number: sp, bp_number: bp}
                if link_number:
                    known[link_number] = link
                if not (sp and (frame := evaluate(rule.frame, known, word))):
                    break
                caller = evaluate(rule.caller, known, word, frame) & mask
                if not rule.is_signal:
                    caller -= 1
                caller_link = evaluate(rule.link, known, word, frame) & mask
                caller_bp, on_chain = evaluate(rule.bp, known, word, frame), False
                calls.append((ip - rule.distance, frame))
                is_interrupted = rule.is_signal
            place, next_rule = steps.get(caller) or step_at(caller)
            if place is NOWHERE:
                break
            ip, sp, bp, link, rule = caller, frame, caller_bp, caller_link, next_rule
            if may_skip:
                places.append(GAP)
            places.append(place)
        return Walk(places, rule is OUTERMOST, calls, (ip, sp, bp), into_generated, link)
