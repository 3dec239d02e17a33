"""Analyzes the innermost loops in machine code for floating-point sums and large memory strides."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ctview.source.machine.disassembly import Instruction, Spans, instructions
from ctview.source.machine.line_addresses import FileCode

_GAP = 64  # bytes; a loop may hold a few instructions that belong to no line, or to another
_MAX_COPIES = 4
_FLOAT = "float "  # starts the name of a floating-point register
_BETWEEN_OPERANDS = re.compile(r", ?(?![^(\[]*[)\]])")


class _Patterns(NamedTuple):
    """Regular expressions that classify one processor's instructions in objdump's output."""

    jump: str  # with its target as the first group
    call: str
    register: str  # a floating-point one has its number as the first group; others, the second
    first_is_target: bool  # or else the last operand is
    writes_nothing: str  # it only reads its operands
    store: str  # it writes memory, whatever its target
    replaces_target: str  # it writes its target without reading it
    copy: str
    scalar_add: str
    vector_add: str
    addend: dict[str, int]  # by a part of a fused addition's name: the operand that is no factor
    integer_step: str  # adds to its target
    long_step: str  # advances an address by a variable, or by several cache lines


_PATTERNS = {
    "EM_X86_64": _Patterns(
        jump=r"j\w+ +([0-9a-f]+)\b",
        call=r"call",
        register=r"%(?:[xyz]mm(\d+)|[re]?([a-d](?=[xl])|[sd]i|[sb]p|\d+))",
        writes_nothing=r"cmp[bwlq]? |test|v?u?comis|nop|prefetch|xchg +%ax,%ax|cs |data16",
        first_is_target=False,
        store=r"(?!cmp|test|v?u?comis|nop|prefetch|cs |data16).*\)$",
        replaces_target=r"mov|lea|cvt|sqrt|pshuf|imul +\$|v(?!f)",
        copy=r"v?mov",
        scalar_add=r"v?(?:add|sub|fn?m(?:add|sub)\d+)s[sd] ",
        vector_add=r"v?(?:add|sub|fn?m(?:add|sub)\d+)p[sd] ",
        addend={"132": 1, "213": 0, "231": 2},
        integer_step=r"(?:add|sub|inc|dec)[lq]? |lea +\S*\(%[re]?(\w+?)d?\b.*\),%[re]?\1d?$",
        long_step=r"(?:add|sub)q? +(?:%\w+|\S*\(%r[sb]p\)|\$0x(?!f{8})[0-9a-f]{3,}),"
        r"|lea +\S*\((%\w+),%\w+,\d\),\1$|imul",
    ),
    "EM_AARCH64": _Patterns(
        jump=r"(?:b|b\.\w+|[ct]bn?z .*,) +([0-9a-f]+)\b",
        call=r"blr? ",
        register=r"\b(?:[vqds](\d+)|[xw](\d+))\b",
        first_is_target=True,
        writes_nothing=r"f?c?cm[pn]|tst|nop|prfm|st",
        store=r"st",
        replaces_target=r"(?!fml[as]|movk)",
        copy=r"f?mov|dup",
        scalar_add=r"f(?:add|sub|n?madd|n?msub) +[sd]\d",
        vector_add=r"f(?:add|sub|mla|mls) +v\d",
        addend={"madd": 3, "msub": 3, "fml": 0},
        integer_step=r"(?:add|sub)s? +[xw](\d+), [xw]\1,",
        long_step=r"(?:add|sub) +(x\d+), \1, (?:[xw]|#0x[0-9a-f]{3,}|.*lsl #12)|mul|[su]?madd",
    ),
}


class MachineLoop(NamedTuple):
    """A summary of one loop in machine code: its cost, branches, floating-point sums and strides.

    A compiler may emit several machine loops for one source loop, such as a vectorized loop and a
    scalar loop for the remaining iterations.
    """

    cost: float
    is_straight: bool  # it has no call and no branch inside
    scalar_sums: int  # how many single floating-point numbers it keeps adding to
    sums_in_lanes: bool  # it keeps adding to a vector of them
    takes_long_steps: bool
    has_other_state: bool  # an iteration passes on more than sums and counters, or reads a sum


def machine_loops(
    code: FileCode, lines: Iterable[int], costs: Mapping[int, float]
) -> list[MachineLoop]:
    """Returns the innermost loops in the machine code of the given source lines.

    The list is empty for processors other than x86-64 and AArch64.
    """
    patterns = _PATTERNS.get(code.machine)
    if patterns is None:
        return []

    def cost(low: int, high: int) -> float:
        return sum(value for address, value in costs.items() if low <= address < high)

    copies = _joined(span for line in lines for span in code.spans.get(line, ()))
    copies.sort(key=lambda span: (cost(*span), span[1] - span[0]), reverse=True)
    loops = []
    for span in copies[:_MAX_COPIES]:
        listing = instructions(replace(code, spans={0: [span]}), 0)
        for body in _innermost([row for row in listing if row.addresses], patterns):
            texts = [_text(row) for row in body[:-1]]
            flow = _DataFlow(texts, patterns)
            loops.append(
                MachineLoop(
                    cost(body[0].addresses.start, body[-1].addresses.stop),
                    not any(re.match(f"{patterns.jump}|{patterns.call}", text) for text in texts),
                    flow.additions.count(patterns.scalar_add),
                    patterns.vector_add in flow.additions,
                    any(re.match(patterns.long_step, text) for text in texts),
                    flow.has_other_state,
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
    return row.text.split(maxsplit=1)[-1].partition(" # ")[0].partition("//")[0].strip()


def _innermost(listing: list[Instruction], patterns: _Patterns) -> Iterator[list[Instruction]]:
    """Yields the instructions of each innermost loop, from a backward jump's target to the jump."""
    positions = {row.addresses.start: position for position, row in enumerate(listing)}
    last_end = -1
    for end, row in enumerate(listing):
        jump = re.match(patterns.jump, _text(row))
        if jump and last_end < (start := positions.get(int(jump[1], 16), end)) < end:
            yield listing[start : end + 1]
            last_end = end


class _DataFlow:
    """Tracks registers through a loop body, to find the values carried from one iteration to the
    next.

    Source code cannot show that reliably, because a macro or a reference may hide a dependency.
    """

    def __init__(self, texts: list[str], patterns: _Patterns) -> None:
        self._patterns = patterns
        # By written register: the registers whose first values it now holds as terms of a sum.
        self._terms: dict[str, list[str]] = {}
        self._added_by: dict[str, str | None] = {}
        self._read_first: set[str] = set()  # before the body has written them
        self._misused: set[str] = set()  # their first values went into more than a sum
        self._not_counters: set[str] = set()
        self._stores_integer = False
        for text in texts:
            self._follow(text)
        carried = self._read_first & self._terms.keys()
        sums = {name for name in carried if name in self._terms[name]}
        self.additions = [self._added_by[name] for name in sums]  # the pattern of each sum's last
        others = {name for name in carried - sums if _is_float(name) or name in self._not_counters}
        is_doubled = any(self._terms[name].count(name) > 1 for name in sums)
        self.has_other_state = bool(
            others or sums & self._misused or is_doubled or self._stores_integer
        )

    def _follow(self, text: str) -> None:
        patterns = self._patterns
        operands = _BETWEEN_OPERANDS.split(text.partition(" ")[2].strip())
        sources, targets = list(operands), []
        is_store = bool(re.match(patterns.store, text))
        if not (is_store or re.match(patterns.writes_nothing, text)):
            targets = operands[:1] if patterns.first_is_target else operands[-1:]
            if text.startswith("ldp"):  # it loads a pair
                targets = operands[:2]
            if re.match(patterns.replaces_target, text):
                for target in targets:
                    sources.remove(target)
        if "xor" in text and len(set(operands)) == 1:  # it only clears a register
            sources = []
        read = [name for operand in sources for name in self._registers(operand)]
        self._read_first.update(name for name in read if name not in self._terms)

        adds = (patterns.scalar_add, patterns.vector_add)
        addition = next((pattern for pattern in adds if re.match(pattern, text)), None)
        addends = sources if addition or re.match(patterns.copy, text) else []
        for form, position in patterns.addend.items():
            if addition and form in text.split()[0]:
                addends = [operands[position]]
        factors = list((Counter(sources) - Counter(addends)).elements())
        if not is_store:
            self._misused.update(self._terms_of(factors))
        self._stores_integer |= is_store and not any(map(_is_float, read))

        terms = self._terms_of(addends)
        added_by = addition or next(filter(None, map(self._added_by.get, read)), None)
        for name in (name for target in targets for name in self._registers(target)):
            self._terms[name], self._added_by[name] = terms, added_by
            if not re.match(patterns.integer_step, text):
                self._not_counters.add(name)

    def _registers(self, operand: str) -> list[str]:
        matches = re.findall(self._patterns.register, operand)
        return [_FLOAT + number if number else integer_name for number, integer_name in matches]

    def _terms_of(self, operands: list[str]) -> list[str]:
        names = (name for operand in operands for name in self._registers(operand))
        return [term for name in filter(_is_float, names) for term in self._terms.get(name, [name])]


def _is_float(register: str) -> bool:
    return register.startswith(_FLOAT)
