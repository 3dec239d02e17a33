"""Splits the output of `perf script` into samples, and a sample's stack into frames."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ctview.parsers.detectors import PERF_FRAME

_COMMAND = r"[ \t]*+((?!#)\S{1,64}+(?:[ \t]++\S{1,64}+){0,8}?)"
_TASK = rf"{_COMMAND}[ \t]++-?[0-9]++(?:/-?[0-9]++)?(?:[ \t]++\[-?[0-9]++\])?"
_EVENT = r"[ \t]++([A-Za-z]\S{0,200}):(?!\S)"
_TIMED = re.compile(rf"{_TASK}[ \t]++[0-9]++[.,][0-9]++:(?:[ \t]++([0-9]{{1,19}}))?{_EVENT}")
# Without a timestamp, only its width tells a period from the id after a command name like `GC 2`.
_UNTIMED = re.compile(rf"{_TASK}(?: (?=[ 0-9]{{9}}[0-9]) *+([0-9]{{1,19}}))?{_EVENT}")
# Frames in perf's own layout stay with the line above, so that a stack is handled as one string.
_PIECE_END = re.compile(r"\n(?!\t[ 0-9a-f]{15}[0-9a-f] [^ 0-9]|\n)")
_ADDRESS = re.compile(r"([0-9a-f]{1,16})(?:\s++|$)")
_DSO_START = re.compile(r"(?:^| )\((?=[/\[]|inlined\)|\.\.?/|[\w.+-]++\)$)")
_OFFSET = re.compile(r"\+0x([0-9a-f]{1,16})$")
_SOURCE_LINE = re.compile(r"(.{0,4096}):([0-9]{1,9})(?: \(discriminator [0-9]++\))?|.*[0-9a-f]\]")
_MOST_PIECES = 20_000  # for one sample, so that text after the last sample does not pile up
_MOST_WRAPS = 40

# perf prints the chosen fields in this order. Only its width tells a period from an id.
_FIELDS = re.compile(
    r"(?P<command>.{0,64}?)(?:\s++(?!\d{7})-?\d++(?:/-?\d++)?)??(?:\s++\[-?\d++\])?"
    r"(?:\s++\d++[.,]\d++:)?(?:(?:(?<=:)| (?=[ \d]{9}\d)| (?=\d{7}))\s*+(?P<period>\d{1,19}))?"
    r"(?:\s++(?P<event>[A-Za-z]\S{0,200}):)?\s*+",
    re.ASCII,
)
_FRAME = r"(?:[ \t]*\t *+|(?=[ 0-9a-f]{16}) *+)[0-9a-f]{1,16} \S.*+"
_STACKS = re.compile(rf"\n\t[ 0-9a-f]{{16}} |\n{_FRAME}\n\s*\n(?:.++\n)?{_FRAME}\n{_FRAME}")
_STACKED_FRAME = re.compile(_FRAME)
_INDENTED_SOURCE_LINE = re.compile(r"\s++\S++(?: \(\w++(?: \d++)?\))?")
_MOST_FRAMES = 20_000


class Sample(NamedTuple):
    command: str
    event: str
    period: str | None
    stack: str  # as printed, innermost first
    timed: bool


class Frame(NamedTuple):
    """One frame of a stack that `perf script` printed."""

    address: int
    symbol: str
    offset: int | None  # from the start of the symbol
    dso: str
    file: str | None = None
    line: int = 0


class SampleReader:
    def __init__(self) -> None:
        self.cut_at: int | None = None  # the line in which the text breaks off

    def samples(self, blocks: Iterable[tuple[int, str]]) -> Iterator[Sample]:
        heading: re.Match[str] | None = None
        pieces: list[str] = []
        timed, untimed = _TIMED.match, _UNTIMED.match
        for number, block in blocks:
            for piece in _pieces(self._whole_lines(number, block)):
                if match := timed(piece) or untimed(piece):
                    if heading:
                        yield _sample(heading, pieces)
                    heading, pieces = match, [piece[match.end() :]]
                elif piece and len(pieces) < _MOST_PIECES:
                    pieces.append(piece)
        if heading and not (self.cut_at and not "".join(pieces).strip()):
            yield _sample(heading, pieces)

    def _whole_lines(self, number: int, block: str) -> str:
        if block.endswith("\n"):
            return block
        whole, _, last = block.rpartition("\n")
        last = last.strip()
        is_whole = last.endswith(")") and _DSO_START.search(last)
        if not last or is_whole or (not _ADDRESS.match(last) and _SOURCE_LINE.fullmatch(last)):
            return block
        self.cut_at = number + block.count("\n")
        return whole


def _pieces(block: str) -> list[str]:
    """Splits a block of `perf script` output at the start of each sample.

    If the text was reformatted, as by pasting, one sample may be split into several strings.
    Unmodified output has a blank line after each sample, which allows a faster split.
    """
    samples = block.split("\n\n")
    is_laid_out = len(samples) > 2 and "\n" in samples[1] and not _PIECE_END.search(samples[1])
    gaps = 2 * (len(samples) - 1) + samples[-1].endswith("\n")
    is_untouched = is_laid_out and block.count("\n") == block.count("\n\t") + gaps
    return samples if is_untouched else _PIECE_END.split(block)


def _sample(heading: re.Match[str], pieces: list[str]) -> Sample:
    command, period, event = heading.groups()
    fields = command, event, period, "\n".join(pieces).strip(), heading.re is _TIMED
    return tuple.__new__(Sample, fields)  # twice as fast as the constructor


def frames_of(stack: str) -> tuple[list[Frame], list[str]]:
    """Parses a `perf script` stack. Returns the frames, innermost first, and any trailing lines."""
    lines = [line for line in map(str.strip, stack.split("\n")) if line and line[0] != "#"]
    if lines and not _ADDRESS.match(lines[0]) and len(lines) > 1 and "=" in lines[0]:
        del lines[0]  # the fields of a tracepoint
    frames: list[Frame] = []
    at = 0
    while at < len(lines):
        frame, used = frame_of(lines[at]), 1
        if not (frame and frame.dso) and frames and not _ADDRESS.match(lines[at]):
            if not (place := _SOURCE_LINE.fullmatch(lines[at].removesuffix(" (inlined)"))):
                break
            if place[1] and place[1] != "??":
                frames[-1] = frames[-1]._replace(file=place[1], line=int(place[2]))
        elif frame:
            if not frame.dso:
                frame, used = _unwrapped(lines[at : at + _MOST_WRAPS]) or (frame, 1)
            if not frame.dso and frame.offset is None and not _is_laid_out(lines[at], stack):
                break  # prose that starts with a word like `add`
            frames.append(frame)
        else:
            break
        at += used
    return frames, lines[at:]


def _is_laid_out(line: str, stack: str) -> bool:
    address, _, rest = line.partition(" ")
    return stack.startswith(line) or f"\t{address:>16} {rest}" in stack


def _unwrapped(lines: list[str]) -> tuple[Frame, int] | None:
    """Parses a `perf script` stack frame that a mail client wrapped over several lines.

    The frame starts at `lines[0]`. Returns (frame, number of lines used), or None if the lines do
    not form one frame.
    """
    for used, line in enumerate(lines[1:], 2):
        following = frame_of(line)
        is_frame = following and (following.dso or following.offset is not None)
        if is_frame or _SOURCE_LINE.fullmatch(line.removesuffix(" (inlined)")):
            return None
        if (frame := frame_of(" ".join(lines[:used]))) and frame.dso:
            return frame, used
    return None


@lru_cache(maxsize=1 << 14)
def frame_of(line: str) -> Frame | None:
    """Parses the frame `address symbol+0xoffset (dso)`, in which only the address is required."""
    if not (address := _ADDRESS.match(line)):
        return None
    symbol, dso = " ".join(line[address.end() :].split()), ""
    if symbol.endswith(")") and (starts := list(_DSO_START.finditer(symbol))):
        start = next((opening for opening in starts if symbol[opening.end()] == "/"), starts[-1])
        symbol, dso = symbol[: start.start()], symbol[start.end() : -1].removesuffix(" (deleted)")
    if offset := _OFFSET.search(symbol):
        symbol = symbol[: offset.start()]
    return Frame(int(address[1], 16), symbol, int(offset[1], 16) if offset else None, dso)


def samples_with_chosen_fields(blocks: Iterable[tuple[int, str]]) -> Iterator[Sample]:
    """Yields the samples of `perf script -F` output in which the task or event field is omitted.

    A sample's stack ends at a blank line. In a recording without stacks (no `-g`), each line is one
    sample.
    """
    heading, has_stacks = "", False
    frames: list[str] = []
    for _, block in blocks:
        if not re.search(r"\S *+\n.*\S", block):  # a paste with a blank line after every line
            block = block.replace("\n\n", "\n")
        has_stacks = has_stacks or bool(_STACKS.search("\n" + block))
        for line in block.removesuffix("\n").split("\n"):
            if (has_stacks and _STACKED_FRAME.match(line)) or (
                frames and _INDENTED_SOURCE_LINE.fullmatch(line)
            ):
                if len(frames) < _MOST_FRAMES:
                    frames.append(line)
                continue
            yield from _partial_sample(heading, frames)
            heading, frames = line, []
            if not has_stacks and (frame := PERF_FRAME.search(line)):
                heading, frames = line[: frame.start()], [line[frame.start() :]]
    yield from _partial_sample(heading, frames)


def _partial_sample(heading: str, frames: list[str]) -> Iterator[Sample]:
    fields = _FIELDS.fullmatch("" if heading.startswith(("#", "```")) else f" {heading}")
    if frames and fields:
        event = fields["event"] or ("period" if fields["period"] else "samples")
        stack = "\n".join(map(_indented_frame, frames)).strip()
        yield Sample(fields["command"], event, fields["period"], stack, True)


def _indented_frame(line: str) -> str:
    """Re-indents a stack frame's line exactly as `perf script` does. Other lines stay unchanged.

    `frames_of` relies on that indentation to tell frames from other text.
    """
    address, _, rest = line.strip().partition(" ")
    return f"\t{address:>16} {rest}" if _STACKED_FRAME.match(line) else line
