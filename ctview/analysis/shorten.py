"""Fits a long name into a width, and keeps the parts that tell names apart."""

import re

_BRACKET = re.compile(
    r"operator ?(?:<<=?|>>=?|<=>|[<>]=?|->|\(\))|->|\(anonymous namespace\)|[<>()]"
)


def brief(name: str) -> str:
    """For a status line, where words must follow it."""
    return shorten(name, 48)


def shorten(name: str, width: int) -> str:
    if len(name) <= width:
        return name
    if "/" in name and "<" not in name and "(" not in name:
        return _cut(name, width, head=0)  # a path is told by its end
    outside, arguments = _split(name)
    room = width - sum(map(len, outside))
    # Short argument lists stay whole, and the long ones share what is left.
    for rank, index in enumerate(sorted(range(len(arguments)), key=lambda i: len(arguments[i]))):
        allowed = max(1, room // (len(arguments) - rank))
        arguments[index] = _cut(arguments[index], allowed, head=allowed // 2)
        room -= len(arguments[index])
    joined = "".join(a + b for a, b in zip(outside, [*arguments, ""], strict=True))
    return _cut(joined, width, head=0 if "::" in joined else width * 2 // 3)


def _split(name: str) -> tuple[list[str], list[str]]:
    """The text outside the outermost brackets, and inside each pair."""
    outside, inside, depth, start = [], [], 0, 0
    for match in _BRACKET.finditer(name):
        if match[0] in ("<", "("):
            depth += 1
            if depth == 1:
                outside.append(name[start : match.end()])
                start = match.end()
        elif match[0] in (">", ")") and depth:
            depth -= 1
            if depth == 0:
                inside.append(name[start : match.start()])
                start = match.start()
    if depth:
        return [*outside, ""], [*inside, name[start:]]
    return [*outside, name[start:]], inside


def _cut(text: str, width: int, *, head: int) -> str:
    if len(text) <= width:
        return text
    tail = max(0, width - head - 1)
    return (text[:head] + "…" + text[len(text) - tail :])[: max(width, 0)]
