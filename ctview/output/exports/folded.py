"""Writes folded stacks: `outer;inner COST` on each line."""

from collections.abc import Iterator

from ctview.model.display import printable
from ctview.output.exports.frames import Frames
from ctview.output.json_fields import number


def write(frames: Frames) -> Iterator[str]:
    """Yields a line per stack. Times are whole microseconds, as many tools accept only integers."""
    paths = [""]  # the stack down to each depth, ending in a separator
    exact, written, is_time = 0.0, 0, frames.unit == "seconds"
    for depth, label, _, own in frames.under_units(_as_frame):
        path = paths[depth] + label
        paths[depth + 1 :] = [path + ";"]
        if is_time:  # the rounding error is carried to the next line
            exact += own * 1e6
            if microseconds := round(exact) - written:
                written += microseconds
                yield f"{path} {microseconds}\n"
        elif cost := number(own):
            yield f"{path} {f'{cost:.9f}'.rstrip('0') if cost % 1 else cost}\n"


def _as_frame(name: str, entry: int) -> str:
    """Returns a frame's name, altered so that it is safe in a line of folded stacks.

    A `;` would be read as a separator, a trailing number as a cost, and a leading `#` as a comment.
    """
    text = printable(name).replace(";", ":").strip() or "(unnamed)"
    # flamegraph.pl would take a last word that is a number for the first of two costs.
    head, space, last = text.rpartition(" ")
    if space and last.replace(".", "", 1).isdigit():
        text = f"{head}_{last}"
    return f"_{text}" if text.startswith("#") else text
