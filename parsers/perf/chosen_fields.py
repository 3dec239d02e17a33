"""Cuts `perf script -F` into samples, where the task or the event is not among the fields."""

import re
from collections.abc import Iterable, Iterator

from ctview.parsers.detectors import PERF_FRAME
from ctview.parsers.perf.samples import Sample

# perf prints the chosen fields in this order. Only its width tells a period from an id.
_FIELDS = re.compile(
    r"(?P<command>.{0,64}?)(?:\s++(?!\d{7})-?\d++(?:/-?\d++)?)??(?:\s++\[-?\d++\])?"
    r"(?:\s++\d++[.,]\d++:)?(?:(?:(?<=:)| (?=[ \d]{9}\d)| (?=\d{7}))\s*+(?P<period>\d{1,19}))?"
    r"(?:\s++(?P<event>[A-Za-z]\S{0,200}):)?\s*+",
    re.ASCII,
)
_FRAME = r"(?:[ \t]*\t *+|(?=[ 0-9a-f]{16}) *+)[0-9a-f]{1,16} \S.*+"
_STACKS = re.compile(rf"\n\t[ 0-9a-f]{{16}} |\n{_FRAME}\n\s*\n(?:.++\n)?{_FRAME}\n{_FRAME}")
_STACKED_FRAME, _SOURCE_LINE = re.compile(_FRAME), re.compile(r"\s++\S++(?: \(\w++(?: \d++)?\))?")
_MOST_FRAMES = 20_000


def samples_of(blocks: Iterable[tuple[int, str]]) -> Iterator[Sample]:
    """Yields the samples. A stack ends in a blank line; without `-g`, each line is a sample."""
    heading, has_stacks = "", False
    frames: list[str] = []
    for _, block in blocks:
        if not re.search(r"\S *+\n.*\S", block):  # a paste with a blank line after every line
            block = block.replace("\n\n", "\n")
        has_stacks = has_stacks or bool(_STACKS.search("\n" + block))
        for line in block.removesuffix("\n").split("\n"):
            if (has_stacks and _STACKED_FRAME.match(line)) or (
                frames and _SOURCE_LINE.fullmatch(line)
            ):
                frames += [line] * (len(frames) < _MOST_FRAMES)
                continue
            yield from _sample(heading, frames)
            heading, frames = line, []
            if not has_stacks and (frame := PERF_FRAME.search(line)):
                heading, frames = line[: frame.start()], [line[frame.start() :]]
    yield from _sample(heading, frames)


def _sample(heading: str, frames: list[str]) -> Iterator[Sample]:
    fields = _FIELDS.fullmatch(f" {heading}" * (not heading.startswith(("#", "```"))))
    if frames and fields:
        event = fields["event"] or ("period" if fields["period"] else "samples")
        stack = "\n".join(map(_laid_out, frames)).strip()
        yield Sample(fields["command"], event, fields["period"], stack, True)


def _laid_out(line: str) -> str:
    """Returns a frame as perf indents it, by which it is told from prose."""
    address, _, rest = line.strip().partition(" ")
    return f"\t{address:>16} {rest}" if _STACKED_FRAME.match(line) else line
