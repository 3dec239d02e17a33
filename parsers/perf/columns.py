"""Reads the heading of a perf table, and by it the cells of each row.

Pastes lose their alignment, so cells are matched to columns by order and not by position.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

SYMBOL = "Symbol"
PERCENT = r"[0-9]{1,3}[.,][0-9]{2}%"
SYMBOL_MARK = re.compile(r"(?<!\S)\[[.kguH]\](?:\s++|$)")

_MAIN_SHARES = ("Overhead", "Children", "Self", "Latency", "Baseline")
_SHARES = (*_MAIN_SHARES, "sys", "usr", "guest sys", "guest usr")
_KEYS = ("Command", "Shared Object", SYMBOL, "Source:Line", "Source File", "Pid:Command",
         "Tid:Command", "Samples", "Period")  # fmt: skip
_ANY_MAIN_SHARE = re.compile("|".join(_MAIN_SHARES))
_NAME = re.compile(
    r"(?:(?:Source|Target) )?Shared(?: O\w*+)?|(?:Source|Target|Data) Symbol|Source File"
    r"|guest \w++|[^\s#/]++"
)
_PERCENT_CELL = re.compile(rf"(?<!\S)({PERCENT}|N/A(?=\s))(?!\S)")
_GAP = re.compile(r"\s{2,}+|\t")
_USUAL_KEYS = ["Command", "Shared Object", SYMBOL]
_LONGEST_HEADING = 20_000


class OverheadLine(NamedTuple):
    percents: list[float]  # all of them, as printed
    own: list[float]  # one for each event; empty if the table has totals alone
    total: list[float]  # empty if the table has no Children column
    cells: dict[str, str]  # of the columns other than the percentages and the symbol
    symbol: str  # empty if the table is sorted by other keys

    @property
    def key(self) -> tuple[str, ...]:
        """Returns what the row is about, without its figures."""
        return self.symbol, *(text for text in self.cells.values() if not text.isdigit())


@dataclass(frozen=True)
class Columns:
    """What a heading says. A table that was pasted without one has no names."""

    names: tuple[str, ...] = ()
    is_hierarchy: bool = False
    has_gaps: bool = False  # runs of spaces were not collapsed

    @cached_property
    def shares(self) -> list[str]:
        return [name for name in self.names if name in _SHARES]

    @property
    def is_sorted(self) -> bool:
        """Says whether each row starts with a percentage, no larger than that of the row above."""
        return not self.names or (self.names[0] in _SHARES and not self.is_hierarchy)

    @property
    def stand_in(self) -> str:
        """Returns the column to show, if none holds a share of the event's count."""
        has_main = not {"Overhead", "Self", "Children", "Baseline"}.isdisjoint(self.names)
        return "" if has_main or not self.shares else self.shares[0]


def read_heading(line: str, *, is_awaited: bool = False) -> Columns | None:
    """Returns a heading's columns. Under perf's `Samples:` line, a heading `is_awaited`."""
    if len(line) > _LONGEST_HEADING or not _ANY_MAIN_SHARE.search(line) or "%" in line:
        return None
    has_gaps = bool(_GAP.search(line.lstrip("# ")))
    names = _names(line, has_gaps=has_gaps)
    if set(names).isdisjoint(_MAIN_SHARES):
        return None
    has_key = not set(names).isdisjoint(_KEYS)
    is_prose = any(name[0].islower() and name not in _SHARES for name in names)
    if is_awaited and (has_gaps or (has_key and not is_prose)):
        is_heading = True
    elif names[0] in _MAIN_SHARES and names[0] != "Latency":
        is_heading = has_key or line[0] == "#"
    else:  # a post's own title may have the same words
        has_two_shares = sum(name in _SHARES for name in names) > 1
        is_heading = has_key and not is_prose and (has_gaps or has_two_shares)
    if SYMBOL not in names:  # of branches, whose cost falls on where they start
        names = [name.removeprefix("Source ") if " S" in name else name for name in names]
    return Columns(tuple(names), " / " in line, has_gaps) if is_heading else None


def _names(heading: str, *, has_gaps: bool) -> list[str]:
    names: list[str] = []
    for part in _GAP.split(heading):
        after_unknown = False
        for name in map(_in_full, _NAME.findall(part)):
            is_unknown = name not in _SHARES and name not in _KEYS and " " not in name
            if is_unknown and after_unknown and has_gaps and "/" not in part:
                names[-1] += f" {name}"
            else:
                names.append(name)
            after_unknown = is_unknown
    return names


def _in_full(name: str) -> str:
    """Completes a name that the screen cut to the width of its column."""
    if len(name) >= 3 and name not in ("Source", "Pid", "Tid"):
        for known in _KEYS:
            if known.startswith(name):
                return known
    return name


def read_row(line: str, columns: Columns, events: int) -> OverheadLine | None:
    """Returns the row on a line, if it is one. A group of events has a percentage for each."""
    if "%" not in line or (columns.is_sorted and not _PERCENT_CELL.match(line)):
        return None
    parts = _PERCENT_CELL.split(line)
    printed, text = parts[1::2], "  ".join(parts[::2]).strip()
    percents = [0 if cell == "N/A" else float(cell[:-1].replace(",", ".")) for cell in printed]
    if not percents:
        return None
    if columns.names:
        shares = _share_columns(line, columns, len(percents) // events)
        keys = [name for name in columns.names if name not in shares and name not in _SHARES]
    else:
        has_children = len(percents) >= 2 * events
        shares, keys = ["Children", "Self"] if has_children else ["Overhead"], _USUAL_KEYS
    found = _keys(text, keys, is_last=keys[-1:] == [SYMBOL] and bool(columns.names))
    if not (found and shares):
        return None
    by_column = {name: percents[n * events : (n + 1) * events] for n, name in enumerate(shares)}
    own = by_column.get("Self") or by_column.get("Overhead")
    total = by_column.get("Children", [])
    return OverheadLine(percents, own or ([] if total else percents[:events]), total, *found)


def _share_columns(line: str, columns: Columns, count: int) -> list[str]:
    """Returns the columns that a row's percentages stand in, or none if that cannot be told."""
    known = columns.shares
    if count == len(known):
        return known
    if count < len(known):  # such as a line of a call chain
        return []
    unknown = [name for name in columns.names if name not in _SHARES and name not in _KEYS]
    if len(known) + len(unknown) == count:
        return [name for name in columns.names if name not in _KEYS]
    before, *symbol = SYMBOL_MARK.split(line, 1)
    for cells in (_GAP.split(line), before.split() + symbol):
        if len(cells) == len(columns.names):
            pairs = zip(columns.names, cells, strict=True)
            return [name for name, cell in pairs if _PERCENT_CELL.fullmatch(cell)]
    return known if list(columns.names[: len(known)]) == known else []


def _keys(text: str, names: list[str], *, is_last: bool) -> tuple[dict[str, str], str] | None:
    """Returns the cells that are no percentages, and the symbol, which `is_last` or is not."""
    if SYMBOL not in names:
        cells = _cells(text, names)
        return (cells, "") if text and len(cells) == len(names) else None
    before, *symbol = SYMBOL_MARK.split(text, 1)
    if not (symbol and symbol[0]):
        return None
    at = names.index(SYMBOL)
    cells, name = _cells(before, names[:at]), symbol[0]
    if not is_last:
        later = names[at + 1 :]
        name, *after = _GAP.split(name)
        if not after and set(later) <= set(_KEYS):  # the gaps were collapsed
            name, *after = name.rsplit(None, len(later))
        cells |= dict(zip(later, after, strict=False))
    return cells, " ".join(name.split()).removesuffix(" (inlined)")


def _cells(text: str, names: list[str]) -> dict[str, str]:
    for texts in (_GAP.split(text.strip()), words := text.split()):
        if len(texts) == len(names):
            return dict(zip(names, texts, strict=True))
    cells = {}  # the gaps were collapsed, so only the ends are sure
    if words and names[:1] == ["Samples"]:
        cells["Samples"] = words[0]
    if words and names[-1:] == ["Shared Object"]:
        cells["Shared Object"] = words[-1]
    if words[1:] and names == ["Command", "Shared Object"]:
        cells = {"Command": " ".join(words[:-1]), **cells}
    if words and names == ["Command"]:
        cells = {"Command": " ".join(words)}
    return cells


class Hierarchy:
    """Reads the rows of `--hierarchy`, where each key has a level of indentation."""

    def __init__(self) -> None:
        self._above: list[tuple[int, dict[str, str]]] = []  # the indentation and cell of each

    def read(self, line: str, indent: int, columns: Columns, events: int) -> OverheadLine | None:
        """Returns a row of a symbol, with the cells of those above it, or one of the top level."""
        if not _PERCENT_CELL.match(line):
            return None
        while self._above and self._above[-1][0] >= indent:
            self._above.pop()
        figures = [name for name in columns.names if name in (*_SHARES, "Samples", "Period")]
        keys, level = [name for name in columns.names if name not in figures], len(self._above)
        if SYMBOL in keys and SYMBOL_MARK.search(line):
            row = read_row(line, Columns((*figures, SYMBOL)), events)
            if row and level == keys.index(SYMBOL):
                for _, cell in self._above:
                    row.cells.update(cell)
            self._above.append((indent, {}))
            return row
        if level >= len(keys):
            return None
        row = read_row(line, Columns((*figures, keys[level])), events)
        if row:
            self._above.append((indent, {keys[level]: row.cells.get(keys[level], "")}))
        return row if level == 0 else None
