"""Disassembles the instructions of one source line with objdump."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ctview.source.machine.code_sections import CodeSection
from ctview.source.machine.line_addresses import FileCode
from ctview.source.run_tool import ToolError, run_tool

_NEAR = 4096  # bytes; spans closer than this share one run of objdump
_MAX_RUNS = 12
_MAX_BYTES = 1 << 16  # in one run
_MOST_LINES = 300
_INSTRUCTION = re.compile(r" *+([0-9a-f]++):\t(.*)")
_RELOCATION = re.compile(r"\t++[0-9a-f]++: (R_\w++)\t(.*)")
_TARGET = re.compile(r"(?:# )?\b[0-9a-f]++ <.*")
_DISPLACEMENT = re.compile(r"-0x4$")  # from the end of an x86 instruction back to its operand
# A distribution's objdump reads only its own processor's code. These come with cross compilers.
_OBJDUMPS = {"EM_X86_64": "x86_64-linux-gnu-objdump", "EM_AARCH64": "aarch64-linux-gnu-objdump"}
_UNKNOWN_MACHINE = "architecture UNKNOWN"

Spans = list[tuple[int, int]]


class Instruction(NamedTuple):
    """One line of disassembly: an instruction's text and the addresses of its bytes.

    A line may also be a heading or `...`, and then has no addresses.
    """

    text: str
    addresses: range = range(0)


def instructions(
    code: FileCode, line: int, costs: Mapping[int, float] | None = None
) -> list[Instruction]:
    """Returns the disassembled instructions of one source line.

    Where instructions of other lines interrupt this line's code, the list has a `...` entry.
    `costs` maps each sampled address to its cost. If there is too much code to show, only the
    sampled instructions are kept.
    """
    costs = costs or {}
    runs = list(_runs(code, sorted(code.spans.get(line, ()))))

    def cost(run: tuple[CodeSection, Spans]) -> float:
        return sum(value for at, value in costs.items() if run[1][0][0] <= at < run[1][-1][1])

    listed: list[Instruction] = []
    for section, spans in sorted(runs, key=cost, reverse=True)[:_MAX_RUNS]:
        if len(runs) > 1:
            listed.append(Instruction(f"in {section.name}:"))
        listed += _instructions_in_spans(_disassembly(code, section, spans), spans)
    is_long = any(spans[-1][1] - spans[0][0] > _MAX_BYTES for _, spans in runs)
    if is_long or len(runs) > _MAX_RUNS or len(listed) > _MOST_LINES:
        sampled = [row for row in listed if not costs.keys().isdisjoint(row.addresses)]
        listed = (sampled or listed)[:_MOST_LINES]
        listed.append(Instruction("... and more; `objdump -dl` shows all"))
    return listed


def _runs(code: FileCode, spans: Spans) -> Iterator[tuple[CodeSection, Spans]]:
    for section in code.sections:
        run: Spans = []
        for low, high in spans:
            if not section.start <= low < section.start + section.size:
                continue
            low, high = low - section.shift, high - section.shift
            if run and low > run[-1][1] + _NEAR:
                yield section, run
                run = []
            if run and low <= run[-1][1]:
                run[-1] = run[-1][0], max(high, run[-1][1])
            else:
                run.append((low, high))
        if run:
            yield section, run


def _disassembly(code: FileCode, section: CodeSection, spans: Spans) -> str:
    start, stop = spans[0][0], min(spans[-1][1], spans[0][0] + _MAX_BYTES)
    options = ["-drC", "--no-show-raw-insn", f"--section={section.name}"]
    options += [f"--start-address={start:#x}", f"--stop-address={stop:#x}"]
    text = _run_objdump(code, options)
    # Sections of an object file may share a name, and objdump prints all that reach so far.
    namesakes = [
        candidate
        for candidate in code.sections
        if candidate.name == section.name
        and candidate.start - candidate.shift + candidate.size > start
    ]
    blocks = text.split("\nDisassembly of section ")[1:]
    return blocks[namesakes.index(section)] if len(blocks) == len(namesakes) else text


def _run_objdump(code: FileCode, options: list[str]) -> str:
    arguments: list[str | Path] = [*options, code.binary]
    try:
        return run_tool("objdump", arguments, install_hint="install binutils")
    except ToolError as error:
        if _UNKNOWN_MACHINE not in str(error) or code.machine not in _OBJDUMPS:
            raise
    hint = "plain objdump cannot read code for this binary's processor, so install cross binutils"
    return run_tool(_OBJDUMPS[code.machine], arguments, install_hint=hint)


def _instructions_in_spans(text: str, spans: Spans) -> list[Instruction]:
    listed: list[Instruction] = []
    end = 0  # of the span that holds the last instruction, if one does
    for row in text.splitlines():
        if match := _INSTRUCTION.match(row):
            address, follows = int(match[1], 16), bool(end)
            if follows:
                start = listed[-1].addresses.start
                listed[-1] = listed[-1]._replace(addresses=range(start, address))
            if end := next((high for low, high in spans if low <= address < high), 0):
                if listed and not follows:
                    listed.append(Instruction("   ..."))
                words = f"{address:6x}  {match[2].expandtabs(8).rstrip()}"
                listed.append(Instruction(words, range(address, end)))
        elif end and (match := _RELOCATION.match(row)):
            # Until it is linked, the target that objdump prints is only the next instruction.
            symbol, words = match[2], _TARGET.sub("", listed[-1].text)
            if match[1].startswith(("R_X86_64", "R_386")):
                symbol = _DISPLACEMENT.sub("", symbol)
            listed[-1] = listed[-1]._replace(text=f"{words.rstrip()}  <{symbol}>")
    return listed
