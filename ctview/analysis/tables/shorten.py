"""Shortens long names and lists for display, keeping the parts that tell names apart."""

import re

PLACE_MARK = " · "  # between a name and the place that tells it from its namesakes
STEP_MARK = " › "  # between the steps of a chain
_ROOM_FOR_A_PLACE = 16
_ROOM_FOR_ARGUMENTS = 8  # fewer of their characters say nothing
_LINE = re.compile(r":[0-9]{1,9}$")
_NUMERALS = "0123456789.,"
_IN_NUMBER = re.compile(r"(?<=[0-9])[.,]?[0-9]|(?<=[0-9][.,])[0-9]")
_BRACKET = re.compile(
    r"operator ?(?:<<=?|>>=?|<=>|[<>]=?|->|\(\))|->|\(anonymous namespace\)|[<>()]"
)
_NOISE = re.compile(
    r"(?<=::)(?:__cxx11|__cxx1998|__1|__ndk1|_V2)::|\[abi:\w+\]|\(anonymous namespace\)::"
)
_STD = re.compile(r"(?<![\w:])std::")
_TYPE_WORD = re.compile(
    r"(?:const|volatile|unsigned|signed|long|short|typename|struct|class|enum|decltype|static"
    r"|virtual|constexpr|public:|protected:|private:|__cdecl|__thiscall)?[*&]*"
)
_PARAMETERS = re.compile(r"\boperator\b|(?<=[\w>])(?<!decltype)\(")


def brief(name: str) -> str:
    """Shortens a name to 48 characters, to leave room for other text on a status line."""
    return shorten(name, 48)


def shorten(name: str, width: int) -> str:
    """Shortens a name to `width` characters.

    A path loses its beginning. A C++ function first loses its return type, arguments and scopes.
    The function's own name is cut only as a last resort.
    """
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
    """Joins the steps of an include or call chain into at most `width` characters.

    Middle steps are dropped, and the names of the first and last steps are shortened.
    """
    first, *middle, last = steps
    first = _shorten_name(first, width // 2)
    kept = [step for step in middle if step != "…"]
    while kept and len(STEP_MARK.join([first, *kept, "…", last])) > width:
        kept.pop()
    if kept != middle:
        kept.append("…")
    start = STEP_MARK.join([first, *kept, ""])
    return start + _shorten_name(last, width - len(start))


def _shorten_name(name: str, width: int) -> str:
    if len(name) <= width:
        return name
    if ("/" in name or _LINE.search(name)) and "<" not in name and "(" not in name:
        return _cut(name, width, head=0)  # the end of a path identifies it best
    if len(name := _NOISE.sub("", name)) > width:
        name = _without_return_type(name)
    if len(name) <= width:
        return name
    outside, arguments = _split(name)
    arguments = [_STD.sub("", part) for part in arguments]
    if sum(map(len, outside)) + len(arguments) > width:
        outside = [_STD.sub("", part) for part in outside]
    room = width - sum(map(len, outside))
    # Short argument lists stay whole, and the long ones share what is left.
    for rank, index in enumerate(sorted(range(len(arguments)), key=lambda i: len(arguments[i]))):
        allowed = max(1, room // (len(arguments) - rank))
        if allowed < min(len(arguments[index]), _ROOM_FOR_ARGUMENTS):
            allowed = 1
        arguments[index] = _cut(arguments[index], allowed, head=allowed // 2)
        room -= len(arguments[index])
    joined = "".join(a + b for a, b in zip(outside, [*arguments, ""], strict=True))
    if len(joined) > width and "::" in joined:  # whole scopes go, unless that leaves little
        end = joined[-width - 1 :].partition("::")[2]
        return f"…{end}" if 2 * len(end) >= width else _cut(joined, width, head=0)
    return _cut(joined, width, head=width * 2 // 3)


def _without_return_type(name: str) -> str:
    """Removes the return type from a C++ function's name. Any other leading words are kept."""
    outside, inside = _split(name)
    masked = "".join(a + "_" * len(b) for a, b in zip(outside, [*inside, ""], strict=True))
    parameters = _PARAMETERS.search(masked)
    before = masked[: parameters.start()].rpartition(" ")[0] if parameters else ""
    types = [word for word in before.split() if not _TYPE_WORD.fullmatch(word)]
    is_type = before and len(types) <= 1 and not re.search(r"[^\w:<>()*& ]|[^:]:$", "".join(types))
    return name[len(before) + 1 :] if is_type else name


def _split(name: str) -> tuple[list[str], list[str]]:
    """Splits a C++ name into the parts outside, and inside, its outermost `<>` and `()` pairs."""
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
