"""Walks a copy of a stack from the innermost function out to its callers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ctview.live.perf.code_files import CodeFile, GeneratedCode
from ctview.live.perf.eh_frame import BP, BX, IP, OUTERMOST, SP, Computed, Rule
from ctview.live.perf.expressions import evaluate
from ctview.live.perf.runtimes import Layout

Place = tuple[CodeFile | None, int]  # and the offset in that file
Stack = tuple[Place, ...]  # innermost first
Step = tuple[Place, Rule | Computed | None]  # where an address is, and how to find its caller
Call = tuple[int, int]  # the address of a function, and its caller's stack pointer
Words = Callable[[int], int]  # gives the word at an address, or 0 if it is unknown

NOWHERE: Place = (None, 0)
CUT: Place = (None, -1)  # ends a stack whose outer callers are unknown
GAP: Place = (None, -2)  # stands where frames may be missing between two known ones
_DEEPEST, _DEEPEST_CUT = 2000, 127  # frames
_PUSHES = 8  # words that code without a rule may have put on the stack
_LARGEST_FRAME = 8192  # bytes; a frame pointer further away is taken for some other value
_LARGEST_SEARCHED_FRAME = 2048
_BY_FRAME_POINTER = Rule(BP, 16, -16)


class Walk(NamedTuple):
    """The frames that were found, and where the search ended."""

    places: list[Place]
    is_whole: bool
    calls: list[Call]  # of the innermost places, as far as the stack pointer is known
    last: tuple[int, int, int]  # ip, sp and bp in the outermost place; 0 stands for unknown
    has_generated_code: bool = False  # then `calls` need not line up with `places`

    def stack(self) -> Stack:
        """Returns the places, which end with CUT unless they reach the root."""
        return tuple(self.places) if self.is_whole else (*self.places[:_DEEPEST_CUT], CUT)


def copied(top: int, words: Sequence[int], beyond: Words | None = None) -> Words:
    """Returns a reader of a copy of a stack that starts at the address `top`."""
    count = len(words)

    def word(address: int) -> int:
        index = address - top >> 3
        if 0 <= index < count:
            return words[index]
        return beyond(address) if beyond else 0

    return word


class Unwinder:
    """Finds callers in one process. `steps` holds what `step_at` has answered before."""

    def __init__(
        self,
        steps: Mapping[int, Step],
        step_at: Callable[[int], Step],
        layout_of: Callable[[CodeFile], Layout | None] = lambda file: None,
    ) -> None:
        self._steps, self.step_at, self._layout_of = steps, step_at, layout_of

    def walk(self, registers: Mapping[int, int], word: Words, chain: Sequence[int] = ()) -> Walk:
        """Returns all the frames that can be found. `registers` go by their DWARF numbers.

        Frames beyond generated code of an unknown layout are believed only if they reach the root.
        """
        walk = self._follow(registers, word, chain)
        if walk.is_whole:
            return walk
        (file, _), rule = self._step(walk.last[0])
        if rule:
            return walk
        layout = self._layout_of(file) if file else None
        if layout is None:
            return self._past_pushes(walk, word) or walk
        onward = self._follow(registers, word, chain, into_generated=True)
        if layout is not Layout.UNKNOWN or (onward.is_whole and GAP not in onward.places):
            return onward
        return self._past_pushes(walk, word) or (onward if onward.is_whole else walk)

    def _step(self, address: int) -> Step:
        return self._steps.get(address) or self.step_at(address)

    def _past_pushes(self, walk: Walk, word: Words) -> Walk | None:
        """Goes on from hand-written code or a stub, which has no rule.

        A return address near the top of its stack is believed only if it leads to the root.
        """
        _, sp, bp = walk.last
        for at in range(sp, sp + 8 * _PUSHES, 8) if sp else ():
            if isinstance(self._step(word(at) - 1)[0][0], GeneratedCode):
                break  # that may be the caller, and going on would skip it
            for caller_bp in {bp, word(at - 8) if at > sp else bp}:
                rest = self._follow({IP: word(at) - 1, SP: at + 8, BP: caller_bp}, word, ())
                if rest.is_whole:
                    return rest._replace(places=walk.places + rest.places, calls=walk.calls)
        return None

    def _rule_by_layout(
        self, places: list[Place], sp: int, bp: int, word: Words, *, is_interrupted: bool
    ) -> tuple[Rule | None, bool]:
        """Returns a rule for the last place, which has none, and whether it may skip frames.

        Code that has no frame leaves the frame pointer of an outer function in place. The
        return address of the skipped call then lies between the two pointers.
        """
        file = places[-1][0]
        layout = self._layout_of(file) if file else None
        if layout is Layout.TRAMPOLINE:  # it is called by the interpreter, and calls it
            if is_interrupted or self._step(word(sp + 8) - 1)[0][0] is not places[-2][0]:
                return None, False
            return Rule(SP, 16, -16 if bp == sp else 0), False
        if layout is None or bp % 8 or 0 < bp < sp:
            return None, False
        if layout is Layout.UNKNOWN:
            if not (sp and bp and bp - sp < _LARGEST_FRAME and word(bp + 8)):
                return None, False
            if bp - sp > _LARGEST_SEARCHED_FRAME:
                return _BY_FRAME_POINTER, True
            slots = range(sp, bp, 8)
        elif not is_interrupted:
            slots = range(0)
        elif word(sp) == bp:  # it has pushed the frame pointer, but not yet set its own
            slots = range(sp + 8, sp + 16, 8)
        elif layout is Layout.HOTSPOT and sp % 16 == 0:
            slots = range(0)
        else:
            slots = range(sp, sp + 8, 8)
        may_skip = any(self._step(word(slot) - 1)[0] is not NOWHERE for slot in slots)
        return _BY_FRAME_POINTER, may_skip

    def _follow(
        self,
        registers: Mapping[int, int],
        word: Words,
        chain: Sequence[int],
        *,
        into_generated: bool = False,
    ) -> Walk:
        """Takes each step by the function's own unwind rule.

        `chain`, the kernel's walk along frame pointers, is garbage wherever code keeps no frame
        pointer. It is used only while the rules vouch for it.
        """
        steps, step_at = self._steps, self.step_at
        ip, sp, bp, bx_at = registers[IP], registers[SP], registers.get(BP, 0), 0
        links, on_chain = iter(chain), bool(chain)
        place, rule = steps.get(ip) or step_at(ip)
        places: list[Place] = [place]
        calls: list[Call] = []
        is_interrupted = True  # at any instruction, as opposed to waiting in a call
        while rule is not OUTERMOST and len(places) < _DEEPEST:
            caller_bp, may_skip = bp, False
            if rule is None and into_generated:
                rule, may_skip = self._rule_by_layout(
                    places, sp, bp, word, is_interrupted=is_interrupted
                )
            if rule is None:
                break
            if isinstance(rule, Rule):
                base, offset, saved_bp, saved_bx, distance = rule
                pointer = bp if base == BP else sp
                frame = pointer and pointer + offset
                if on_chain and base == BP and offset == 16 and saved_bp == -16:
                    caller, caller_bp = next(links, 0) or word(frame - 8), word(bp)
                elif frame <= sp:
                    break
                else:
                    caller = word(frame - 8)
                    if saved_bp is None:
                        caller_bp, on_chain = 0, False
                    elif saved_bp and frame + saved_bp >= sp:  # else it is popped already
                        caller_bp = word(frame + saved_bp)
                        on_chain = on_chain and caller_bp == bp != 0
                if saved_bx and frame + saved_bx >= sp:
                    bx_at = frame + saved_bx
                if frame:
                    calls.append((ip - distance, frame))
                caller -= 1  # inside the call, which may be the last of its line or function
                is_interrupted = False
            else:
                known = dict(registers) if len(places) == 1 else {BX: registers.get(BX, 0)}
                known |= {IP: ip, SP: sp, BP: bp} | ({BX: word(bx_at)} if bx_at else {})
                if not (sp and (frame := evaluate(rule.frame, known, word))):
                    break
                caller = evaluate(rule.caller, known, word, frame) - (not rule.is_signal)
                caller_bp, on_chain = evaluate(rule.bp, known, word, frame), False
                calls.append((ip - rule.distance, frame))
                is_interrupted = rule.is_signal
            place, next_rule = steps.get(caller) or step_at(caller)
            if place is NOWHERE:
                break
            ip, sp, bp, rule = caller, frame, caller_bp, next_rule
            if may_skip:
                places.append(GAP)
            places.append(place)
        return Walk(places, rule is OUTERMOST, calls, (ip, sp, bp), into_generated)
