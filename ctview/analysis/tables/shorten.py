"""Fits a long name into a width, and keeps the parts that tell names apart."""

import re

PLACE_MARK = " · "  # between a name and the place that tells it from its namesakes
STEP_MARK = " › "  # between the steps of a chain
_ROOM_FOR_A_PLACE = 16
_LINE = re.compile(r":[0-9]{1,9}$")
_NUMERALS = "0123456789.,"
_IN_NUMBER = re.compile(r"(?<=[0-9])[.,]?[0-9]|(?<=[0-9][.,])[0-9]")
_BRACKET = re.compile(
    r"operator ?(?:<<=?|>>=?|<=>|[<>]=?|->|\(\))|->|\(anonymous namespace\)|[<>()]"
)


def brief(name: str) -> str:
    """Shortens a name for a status line, where other words must follow it."""
    return shorten(name, 48)


def shorten(name: str, width: int) -> str:
    """Fits a name into a width. A path keeps its end, and a function loses arguments first."""
    if len(name) <= width:
        return name
    if STEP_MARK in name and width >= 2 * _ROOM_FOR_A_PLACE:
        return _shorten_chain(name.split(STEP_MARK), width)
    if PLACE_MARK in name and width >= _ROOM_FOR_A_PLACE:
        name, _, place = name.rpartition(PLACE_MARK)
        place = PLACE_MARK + _cut(place, max(width // 2, width - len(name) - 3), head=0)
        return _shorten_name(name, width - len(place)) + place
    return _shorten_name(name, width)


def _shorten_chain(steps: list[str], width: int) -> str:
    """Drops steps from the middle, and then shortens the first and the last."""
    first, *middle, last = steps
    first = _shorten_name(first, width // 2)
    kept = [step for step in middle if step != "…"]
    while kept and len(STEP_MARK.join([first, *kept, "…", last])) > width:
        kept.pop()
    start = STEP_MARK.join([first, *kept, *["…"] * (kept != middle), ""])
    return start + _shorten_name(last, width - len(start))


def _shorten_name(name: str, width: int) -> str:
    if len(name) <= width:
        return name
    if ("/" in name or _LINE.search(name)) and "<" not in name and "(" not in name:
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
    """Returns the text outside the outermost brackets, and the text inside each pair."""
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
    start, end = text[:head], text[len(text) - tail :]
    # Part of a number would read as another number.
    if _IN_NUMBER.match(text, head):
        start = start.rstrip(_NUMERALS)
    if _IN_NUMBER.match(text, len(text) - tail):
        end = end.lstrip(_NUMERALS)
    return (start + "…" + end)[: max(width, 0)]
