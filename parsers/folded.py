"""Parses folded stacks, the input of flame graphs: `outer;inner weight`."""

import re
from collections.abc import Iterator
from functools import cache

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers import detectors
from ctview.parsers.before_and_after import one_side
from ctview.parsers.input import Input
from ctview.source.demangle import demangle

_WEIGHT = re.compile(r"[0-9]{1,19}(?:[.,][0-9]{1,19})?")
_SEPARATOR = re.compile(r";(?<=\S;)\S")
_STACK = re.compile(r"(?m);(?<=\S;)[^\s;][^;\n]*+(?<=[0-9])$")
# Not the one in a Rust array type, such as `[u8; 4]` or `[T; N]`.
_BETWEEN_FRAMES = re.compile(r";(?! [^;\[\]]++\]|\w++\])")


def parse(source: Input) -> Profile:
    builder = ProfileBuilder("folded")
    unit = builder.add_unit(None, {})
    entry = cache(lambda frame: builder.entry("functions", demangle(" ".join(frame.split()))))
    total = 0.0
    for stack, weight in _stacks(one_side(source, _STACK.search), builder):
        builder.add_stack(map(entry, _frames(stack)), unit, {"samples": weight})
        total += weight
    if not len(builder.stacks):
        return Profile()
    builder.unit(unit).total["samples"] = total
    return builder.build()


def _frames(stack: str) -> list[str]:
    frames = _BETWEEN_FRAMES.split(stack) if "]" in stack else stack.split(";")
    return [frame for frame in frames if frame] or ["(unknown code)"]


def _has_two_weights(source: Input) -> bool:
    """Returns whether each folded stack ends in two weights, as in `main;f 10 12`.

    `difffolded.pl` prints this form, with the weights before and after a change. But a frame name
    such as `Worker 1`, followed by one weight, looks the same. `difffolded.pl` never repeats a
    stack. So the result is False if two lines are equal apart from their last two numbers.
    """
    seen = set()
    for words in (line.split() for _, line in source.lines() if _SEPARATOR.search(line)):
        if _WEIGHT.fullmatch(words[-1]):
            stack = hash(tuple(words[:-2]))
            if len(words) < 3 or not _WEIGHT.fullmatch(words[-2]) or stack in seen:
                return False
            seen.add(stack)
    return bool(seen)


def _stacks(source: Input, builder: ProfileBuilder) -> Iterator[tuple[str, float]]:
    """Yields (stack, weight) for each folded stack, such as `outer;inner 42`.

    In an input that also has prose, a line without `;` could be a sentence that ends in a number.
    Such a line is accepted as a stack only if it has the form `word 42` and is next to other
    stacks.
    """
    head = source.text_head.text if source.text_head else ""
    # If nothing in the text looks like this format, the user chose it with --format.
    is_alone = detectors.folded_file(head) or not any(
        detectors.folded(block) for _, block in source.blocks()
    )
    weights = 2 if _has_two_weights(source) else 1
    column = source.one_of(range(1, weights + 1), usual=weights - 1)
    waiting: list[tuple[str, float]] = []
    in_run, first_skipped = False, 0
    for number, line in source.lines():
        words = line.strip().rsplit(None, weights)
        if not words or words[0].startswith(("#", "```")):
            continue
        has_weight = len(words) > weights and all(map(_WEIGHT.fullmatch, words[1:]))
        is_deep = bool(_SEPARATOR.search(words[0]))
        if has_weight and (is_alone or is_deep or " " not in words[0]):
            waiting.append((words[0], float(words[column].replace(",", "."))))
            in_run |= is_alone or is_deep
            if in_run:
                yield from waiting
                waiting.clear()
        else:
            if is_alone or is_deep:
                first_skipped = first_skipped or number
            waiting.clear()
            in_run = False
    if first_skipped:
        builder.warn(
            f"{source.name}:{first_skipped}: lines that do not end in a weight are left out; a "
            "folded stack looks like `outer;inner 42`"
        )
