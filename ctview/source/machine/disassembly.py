"""Disassembles the instructions of one source line with objdump."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctview.source.machine.code_sections import CodeSection
from ctview.source.machine.line_addresses import FileCode
from ctview.source.run_tool import run_tool

_NEAR = 4096  # bytes; spans closer than this share one run of objdump
_MOST_RUNS = 12
_MOST_BYTES = 1 << 16  # in one run
_MOST_LINES = 300
_INSTRUCTION = re.compile(r" *+([0-9a-f]++):\t(.*)")
_RELOCATION = re.compile(r"\t++[0-9a-f]++: R_\w++\t(.*)")
_TARGET = re.compile(r"(?:# )?\b[0-9a-f]++ <.*")
_DISPLACEMENT = re.compile(r"-0x4$")  # from the end of an x86 instruction back to its operand

Spans = list[tuple[int, int]]


def instructions(code: FileCode, line: int) -> list[str]:
    """Returns a line's instructions by address, with `...` where other code comes between."""
    runs = list(_runs(code, sorted(code.spans.get(line, ()))))
    listed: list[str] = []
    for section, spans in runs[:_MOST_RUNS]:
        if len(runs) > 1:
            listed.append(f"in {section.name}:")
        listed += _picked(_disassembly(code, section, spans), spans)
    is_long = any(spans[-1][1] - spans[0][0] > _MOST_BYTES for _, spans in runs)
    if is_long or len(runs) > _MOST_RUNS or len(listed) > _MOST_LINES:
        listed[_MOST_LINES:] = ["... and more, which objdump -dl shows"]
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
    start, stop = spans[0][0], min(spans[-1][1], spans[0][0] + _MOST_BYTES)
    options = ["-drC", "--no-show-raw-insn", f"--section={section.name}"]
    options += [f"--start-address={start:#x}", f"--stop-address={stop:#x}"]
    text = run_tool("objdump", [*options, code.binary], install_hint="install binutils")
    # Sections of an object file may share a name, and objdump prints all that reach so far.
    namesakes = [
        each
        for each in code.sections
        if each.name == section.name and each.start - each.shift + each.size > start
    ]
    blocks = text.split("\nDisassembly of section ")[1:]
    return blocks[namesakes.index(section)] if len(blocks) == len(namesakes) else text


def _picked(text: str, spans: Spans) -> list[str]:
    listed: list[str] = []
    wanted = False
    for row in text.splitlines():
        if match := _INSTRUCTION.match(row):
            address, follows = int(match[1], 16), wanted
            if wanted := any(low <= address < high for low, high in spans):
                listed += ["   ..."] if listed and not follows else []
                listed.append(f"{address:6x}  {match[2].expandtabs(8).rstrip()}")
        elif wanted and (match := _RELOCATION.match(row)):
            # Until it is linked, the target that objdump prints is only the next instruction.
            symbol = _DISPLACEMENT.sub("", match[1])
            listed[-1] = f"{_TARGET.sub('', listed[-1]).rstrip()}  <{symbol}>"
    return listed
