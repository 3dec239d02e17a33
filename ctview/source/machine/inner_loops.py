"""Reads what the innermost loops of machine code do: how they add, and how far they step."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from ctview.source.machine.disassembly import Instruction, Spans, instructions
from ctview.source.machine.line_addresses import FileCode
from ctview.source.text import open_regular

_GAP = 64  # bytes; a loop may hold a few instructions that belong to no line, or to another
_MOST_COPIES = 4


class _Patterns(NamedTuple):
    """One processor's instructions, as objdump prints them."""

    jump: str  # with its target as the first group
    call: str
    float_register: str  # with its number as the first group
    target: int  # which of an instruction's registers it writes
    store: str
    copy: str
    scalar_add: str
    vector_add: str
    reads_target: str  # an addition whose target is also an operand
    long_step: str  # advances an address by a variable, or by several cache lines


_PATTERNS = {
    "EM_X86_64": _Patterns(
        jump=r"j\w+ +([0-9a-f]+)\b",
        call=r"call",
        float_register=r"%[xyz]mm(\d+)",
        target=-1,
        store=r".*\)$|v?u?comis",
        copy=r"v?mov",
        scalar_add=r"v?(?:add|sub|fn?m(?:add|sub)\d+)s[sd] ",
        vector_add=r"v?(?:add|sub|fn?m(?:add|sub)\d+)p[sd] ",
        reads_target=r"add|sub|vf",
        long_step=r"(?:add|sub)q? +(?:%\w+|\S*\(%r[sb]p\)|\$0x(?!f{8})[0-9a-f]{3,}),"
        r"|lea +\S*\((%\w+),%\w+,\d\),\1$|imul",
    ),
}


class MachineLoop(NamedTuple):
    """One copy of a loop. A compiler may make several, such as a main part and a remainder."""

    cost: float
    is_straight: bool  # it has no call and no branch inside
    scalar_sums: int  # how many single floating-point numbers it keeps adding to
    sums_in_lanes: bool  # it keeps adding to a vector of them
    takes_long_steps: bool


def machine_loops(
    code: FileCode, lines: Iterable[int], costs: Mapping[int, float]
) -> list[MachineLoop]:
    """Returns the innermost loops in the code of some lines. An unknown processor has none."""
    with open_regular(code.binary) as stream:
        patterns = _PATTERNS.get(ELFFile(stream)["e_machine"])
    if patterns is None:
        return []

    def cost(low: int, high: int) -> float:
        return sum(value for address, value in costs.items() if low <= address < high)

    copies = _joined(span for line in lines for span in code.spans.get(line, ()))
    copies.sort(key=lambda span: (cost(*span), span[1] - span[0]), reverse=True)
    loops = []
    for span in copies[:_MOST_COPIES]:
        listing = instructions(replace(code, spans={0: [span]}), 0)
        for body in _innermost([row for row in listing if row.addresses], patterns):
            texts = [_text(row) for row in body[:-1]]
            scalars, vectors = _sums(texts, patterns)
            loops.append(
                MachineLoop(
                    cost(body[0].addresses.start, body[-1].addresses.stop),
                    not any(re.match(f"{patterns.jump}|{patterns.call}", text) for text in texts),
                    scalars,
                    vectors,
                    any(re.match(patterns.long_step, text) for text in texts),
                )
            )
    return loops


def _joined(spans: Iterable[tuple[int, int]]) -> Spans:
    joined: Spans = []
    for low, high in sorted(spans):
        if joined and low <= joined[-1][1] + _GAP:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    return joined


def _text(row: Instruction) -> str:
    """Returns an instruction without its address and comment."""
    return row.text.split(maxsplit=1)[-1].partition(" # ")[0].strip()


def _innermost(listing: list[Instruction], patterns: _Patterns) -> Iterator[list[Instruction]]:
    """Yields the instructions from the target of a backward jump to that jump."""
    positions = {row.addresses.start: position for position, row in enumerate(listing)}
    last_end = -1
    for end, row in enumerate(listing):
        jump = re.match(patterns.jump, _text(row))
        if jump and last_end < (start := positions.get(int(jump[1], 16), end)) < end:
            yield listing[start : end + 1]
            last_end = end


def _sums(texts: list[str], patterns: _Patterns) -> tuple[int, bool]:
    """Returns how many scalar sums pass from one iteration to the next, and if a vector does."""
    # By register: those whose first values it now holds in a sum, and what last added to it.
    terms: dict[str, set[str]] = {}
    added_by: dict[str, str | None] = {}
    for text in texts:
        registers = re.findall(patterns.float_register, text)
        if not registers or re.match(patterns.store, text):
            continue
        target = registers.pop(patterns.target)
        adds = (patterns.scalar_add, patterns.vector_add)
        addition = next((pattern for pattern in adds if re.match(pattern, text)), None)
        if addition and re.match(patterns.reads_target, text):
            registers.append(target)
        elif not addition and not re.match(patterns.copy, text):
            registers = []
        terms[target] = {term for source in registers for term in terms.get(source, {source})}
        added_by[target] = addition or (added_by.get(registers[0]) if registers else None)
    carried = [added_by[register] for register in terms if register in terms[register]]
    return carried.count(patterns.scalar_add), patterns.vector_add in carried
