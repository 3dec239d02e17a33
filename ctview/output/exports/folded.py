"""Writes folded stacks: `outer;inner COST` on each line."""

from collections.abc import Iterator
from functools import lru_cache

from ctview.model.display import printable
from ctview.output.exports.frames import Frames
from ctview.output.json_fields import number


def write(frames: Frames) -> Iterator[str]:
    """Yields the lines. Times are whole microseconds, since many readers take only integers."""
    stack: list[str] = []
    exact, written = 0.0, 0
    for depth, name, _, own in frames.under_units():
        stack[depth:] = [_as_frame(name)]
        cost = number(own)
        if frames.unit == "seconds":  # what one line rounds off goes to the next
            exact += own * 1e6
            cost, written = round(exact) - written, round(exact)
        if cost:
            yield f"{';'.join(stack)} {f'{cost:.9f}'.rstrip('0') if cost % 1 else cost}\n"


@lru_cache(maxsize=1 << 16)
def _as_frame(name: str) -> str:
    """Returns a name that readers cannot take for a separator, a cost or a comment."""
    text = printable(name).replace(";", ":").strip() or "(unnamed)"
    # flamegraph.pl would take a last word that is a number for the first of two costs.
    head, space, last = text.rpartition(" ")
    if space and last.replace(".", "", 1).isdigit():
        text = f"{head}_{last}"
    return f"_{text}" if text.startswith("#") else text
