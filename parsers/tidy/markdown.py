"""Turns a table that was set in Markdown back into the columns that the tool printed."""

import re

_RULE = re.compile(r"\n[ \t]*+\|?(?>[ \t]*+:?-++:?[ \t]*+\|)++(?:[ \t]*+:?-++:?)?[ \t]*+(?=\n)")
_CELL = re.compile(r"(?>\\\||`[^`]*+`|[^|])++")  # a bar counts unless escaped or in code
_EMPHASIS = re.compile(r"(\*\*|`)(.+)\1")
_ESCAPE = re.compile(r"\\(?=[|_*<>\[\]`#])")
_GCC_TIME = re.compile(r"-?\d++[.,]\d\d *+\( *+\d++%\)")


def without_bars(block: str) -> str:
    if "|" not in block or not _RULE.search(block):
        return block
    lines, in_table = block.split("\n"), False
    for number, line in enumerate(lines):
        in_table &= "|" in line
        if in_table:
            lines[number] = _plain(line)
        elif number > 1 and _RULE.match(f"\n{line}\n"):
            lines[number - 1 : number + 1] = "", _plain(lines[number - 1])
            in_table = True
    return "\n".join(lines)


def _plain(line: str) -> str:
    cells = [cell for cell in map(_text, _CELL.findall(line)) if cell]
    # GCC has a colon after the name, for which the bar stands.
    is_gcc = cells[1:] and (cells[0] == "TOTAL" or _GCC_TIME.match(cells[1]))
    if is_gcc and not cells[0].endswith(":"):
        cells[0] = "|" * bool(re.match(r"\s*+\|\s*+\|\w", line)) + cells[0] + "  :"
    return "  ".join(cells)


def _text(cell: str) -> str:
    cell = cell.strip()
    while emphasis := _EMPHASIS.fullmatch(cell):
        cell = emphasis[2]
    return _ESCAPE.sub("", cell)
