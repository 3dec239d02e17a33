"""Walks a copy of a stack from the innermost function out to its callers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ctview.live.perf.code_files import CodeFile
from ctview.live.perf.eh_frame import BP, BX, IP, OUTERMOST, SP, Computed, Rule
from ctview.live.perf.expressions import evaluate

Place = tuple[CodeFile | None, int]  # and the offset in that file
Stack = tuple[Place, ...]  # innermost first
Step = tuple[Place, Rule | Computed | None]  # where an address is, and how to find its caller
Call = tuple[int, int]  # the address of a function, and its caller's stack pointer
Words = Callable[[int], int]  # gives the word at an address, or 0 if it is unknown

NOWHERE: Place = (None, 0)
CUT: Place = (None, -1)  # ends a stack whose outer callers are unknown
_DEEPEST, _DEEPEST_CUT = 2000, 127  # frames
_PUSHES = 8  # words that code without a rule may have put on the stack


class Walk(NamedTuple):
    """The frames that were found, and where the search ended."""

    places: list[Place]
    is_whole: bool
    calls: list[Call]  # of the innermost places, as far as the stack pointer is known
    last: tuple[int, int, int]  # ip, sp and bp in the outermost place; 0 stands for unknown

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

    def __init__(self, steps: Mapping[int, Step], step_at: Callable[[int], Step]) -> None:
        self._steps, self.step_at = steps, step_at

    def walk(self, registers: Mapping[int, int], word: Words, chain: Sequence[int] = ()) -> Walk:
        """Returns all the frames that can be found. `registers` go by their DWARF numbers.

        Hand-written code and some stubs have no rule. A return address near the top of their
        stack is believed only if it leads to the root.
        """
        walk = self._follow(registers, word, chain)
        ip, sp, bp = walk.last
        if not walk.is_whole and sp and not (self._steps.get(ip) or self.step_at(ip))[1]:
            for at in range(sp, sp + 8 * _PUSHES, 8):
                for caller_bp in {bp, word(at - 8) if at > sp else bp}:
                    rest = self._follow({IP: word(at) - 1, SP: at + 8, BP: caller_bp}, word, ())
                    if rest.is_whole:
                        return rest._replace(places=walk.places + rest.places, calls=walk.calls)
        return walk

    def _follow(self, registers: Mapping[int, int], word: Words, chain: Sequence[int]) -> Walk:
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
        while rule and rule is not OUTERMOST and len(places) < _DEEPEST:
            caller_bp = bp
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
            else:
                known = dict(registers) if len(places) == 1 else {BX: registers.get(BX, 0)}
                known |= {IP: ip, SP: sp, BP: bp} | ({BX: word(bx_at)} if bx_at else {})
                if not (sp and (frame := evaluate(rule.frame, known, word))):
                    break
                caller = evaluate(rule.caller, known, word, frame) - (not rule.is_signal)
                caller_bp, on_chain = evaluate(rule.bp, known, word, frame), False
                calls.append((ip - rule.distance, frame))
            place, next_rule = steps.get(caller) or step_at(caller)
            if place is NOWHERE:
                break
            ip, sp, bp, rule = caller, frame, caller_bp, next_rule
            places.append(place)
        return Walk(places, rule is OUTERMOST, calls, (ip, sp, bp))
