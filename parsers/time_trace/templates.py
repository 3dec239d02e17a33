"""Finds the template of an instantiation: `std::vector<int>::at` gives `std::vector::at`."""

import re

import numpy as np

_TOKEN = re.compile(
    # In `operator<<int>` the second bracket opens the arguments; in `operator<<<int>` the third.
    r"\boperator ?(?:<=>|<<=|<<(?=[<>,)]|::|$| [<>])|<=|<|>>=|>>|>=|>|->\*?)"
    r"|(?:^|(?<=::))<(?:lambda|unnamed|anonymous)[^<>]{0,200}>"
    r"|'(?:\\.|[^'\\])'|->| (?:<<?=?|>>?=|<=>) |[<>()]"
)
_OPERATOR = int.from_bytes(b"operator", "little")
_PADDING = "\n" * 8
_BATCH = 2048  # names; their text should stay in the processor's cache


def template_of(name: str) -> str:
    kept, opened, start = [], list[str](), 0
    for token in _TOKEN.finditer(name):
        mark = token[0]
        if mark == "<" and not opened:
            kept.append(name[start : token.start()])
            opened.append(mark)
        elif not opened:
            continue
        elif mark == "(" or (mark == "<" and opened[-1] == "<"):  # in parentheses it may compare
            opened.append(mark)
        elif opened[-1] + mark in ("()", "<>"):
            opened.pop()
            start = token.end()
    return ("".join(kept) + ("" if opened else name[start:])) or name


def templates_of(names: list[str]) -> list[str]:
    """Returns the template name for each instantiation name, such as `A::f` for `A<int>::f`.

    This is quicker than calling `template_of` on each name, as it counts brackets with numpy.
    """
    templates = []
    for start in range(0, len(names), _BATCH):
        templates += _batch(names[start : start + _BATCH])
    return templates


def _batch(names: list[str]) -> list[str]:
    data = "\n".join((_PADDING[1:], *names, "")).encode()
    text = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero(((text | 2) == ord(">")) | (text == ord("\n")))[len(_PADDING) :]
    signs = text[marks]
    breaks = np.flatnonzero(signs == ord("\n"))
    if len(breaks) != len(names):
        return list(map(template_of, names))
    opens = signs == ord("<")
    steps = 2 * opens.astype(np.int32) - 1
    steps[breaks] = 0
    surplus = np.diff(np.cumsum(steps)[breaks], prepend=0)
    steps[breaks] = -surplus  # so that a name with odd brackets does not upset the next
    depth = np.cumsum(steps)

    before = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))[marks - 8]  # eight bytes each
    last = before >> 56
    odd = (depth < 0) | (before == _OPERATOR) | (last == ord("-"))
    odd |= opens & ((last == ord(":")) | (last == ord(" ")) | (last == ord("\n")))

    # The text before a mark is kept if it lies at depth 0, and every line break is kept.
    outside = np.concatenate(([True], depth[:-1] == 0))
    outside[breaks] = True
    chosen = np.flatnonzero(outside)
    starts = np.where(chosen > 0, marks[chosen - 1] + 1, len(_PADDING))
    lengths = marks[chosen] + (signs[chosen] == ord("\n")) - starts
    kept = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    found: list[str] = text[kept].tobytes().decode().split("\n")[:-1]
    odd[breaks] |= surplus != 0
    for at in set(np.searchsorted(breaks, np.flatnonzero(odd)).tolist()):
        found[at] = template_of(names[at])
    return found
