"""Walks a copy of a stack from the innermost function out to its callers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ctview.live.perf.code_files import CodeFile
from ctview.live.perf.eh_frame import BP, Rule

Place = tuple[CodeFile | None, int]  # and the offset in that file
Stack = tuple[Place, ...]  # innermost first
Step = tuple[Place, Rule | None]  # where an address is, and how to find its caller

NOWHERE: Place = (None, 0)
_FRAME_POINTER = Rule(BP, 16, -16)
_DEEPEST = 127


def unwind(
    steps: Mapping[int, Step],
    step_at: Callable[[int], Step],
    ip: int,
    sp: int,
    bp: int,
    words: Sequence[int],
    chain: Sequence[int],
) -> Stack:
    """Returns the places of all the frames that can be found.

    `steps` holds what `step_at` has answered before. `words` is the top of the stack, and
    `chain` the kernel's walk along frame pointers.

    The chain is garbage wherever code keeps no frame pointer, so each step is taken by the
    function's own unwind rule. The walk ends where that needs a word that was not copied.
    """
    top, links, on_chain = sp, iter(chain), True

    def word(address: int) -> int:  # 0 stands for an unknown address, here and in sp and bp
        index = address - top >> 3
        return words[index] if 0 <= index < len(words) else 0

    place, rule = steps.get(ip) or step_at(ip)
    places = [place]
    while rule and len(places) < _DEEPEST:
        if on_chain and rule == _FRAME_POINTER:
            ip, sp, bp = next(links, 0), bp and bp + 16, word(bp)
        else:
            base = bp if rule.base == BP else sp
            frame = base + rule.offset
            if not base or frame <= sp:
                break
            if rule.saved_bp is None:
                bp, on_chain = 0, False
            elif rule.saved_bp and frame + rule.saved_bp >= sp:  # else it is popped already
                saved = word(frame + rule.saved_bp)
                bp, on_chain = saved, on_chain and saved == bp != 0
            ip, sp = word(frame - 8), frame
        if not ip:
            break
        # One byte back is inside the call, which may be the last of its line or function.
        place, rule = steps.get(ip - 1) or step_at(ip - 1)
        if place is NOWHERE:
            break
        places.append(place)
    return tuple(places)
