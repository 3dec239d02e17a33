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
COUNTS = ("Samples", "Period")
_KEYS = ("Command", "Shared Object", SYMBOL, "Source:Line", "Source File", "Pid:Command",
         "Tid:Command", "Time", *COUNTS)  # fmt: skip
_ANY_MAIN_SHARE = re.compile("|".join((*_MAIN_SHARES, *COUNTS)))
_NAME = re.compile(
    r"(?:(?:Source|Target) )?Shared(?: O\w*+)?|(?:Source|Target|Data) Symbol|Source File"
    r"|guest \w++|[^\s#/]++"
)
_PERCENT_CELL = re.compile(rf"(?<!\S)({PERCENT}|N/A(?=\s))(?!\S)")
_GAP = re.compile(r"\s{2,}+|\t")
_USUAL_KEYS = ["Command", "Shared Object", SYMBOL]
_THREAD = re.compile(r"[0-9]{1,9}:[^\d\s:]\S*+")
# With no heading, these keys are known by their form.
_KEY_FORMS = {"Time": re.compile(r"[0-9]++[.,][0-9]{6,9}"), "Pid:Command": _THREAD}
_COUNT_CELL = re.compile("[0-9]{1,20}")
_LONGEST_HEADING = 20_000


class OverheadLine(NamedTuple):
    percents: list[float]  # all of them, as printed
    own: list[float]  # one for each event; empty if the table has totals alone
    total: list[float]  # empty if the table has no Children column
    cells: dict[str, str]  # of the columns other than the percentages and the symbol
    symbol: str  # empty if the table is sorted by other keys
    counts: tuple[tuple[int, ...], ...] = ()  # with no percentages: by `Columns.counts` and event

    @property
    def key(self) -> tuple[str, ...]:
        """Returns what the row is about, without its figures."""
        return self.symbol, *(text for text in self.cells.values() if not text.isdigit())

    def is_copy_of(self, other: "OverheadLine") -> bool:
        return (self.percents, self.counts, self.key) == (other.percents, other.counts, other.key)


@dataclass(frozen=True)
class Columns:
    """What a heading says. A table that was pasted without one has no names."""

    names: tuple[str, ...] = ()
    is_hierarchy: bool = False
    has_gaps: bool = False  # runs of spaces were not collapsed

    @cached_property
    def shares(self) -> list[str]:
        return [name for name in self.names if name in _SHARES]

    @cached_property
    def counts(self) -> list[str]:
        """Returns the columns that hold the costs, if the table has no percentages."""
        return [] if self.shares else [name for name in self.names if name in COUNTS]

    @property
    def is_sorted(self) -> bool:
        """Says whether each row starts with a percentage, no larger than that of the row above."""
        if self.is_hierarchy or "Time" in self.names:  # each slice of time may start anew
            return False
        return not self.names or self.names[0] in _SHARES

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
        has_counts = not set(names).isdisjoint(COUNTS) and not set(names) <= set(COUNTS)
        is_heading = has_counts and set(names) <= set(_KEYS) and (is_awaited or SYMBOL in names)
        return Columns(tuple(names), has_gaps=has_gaps) if is_heading else None
    has_key = not set(names).isdisjoint(set(_KEYS) - {"Time"})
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
    if columns.counts:
        return _counted_row(line, columns, events)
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
        found = _keys(text, keys, is_last=keys[-1:] == [SYMBOL])
    else:
        has_children = len(percents) >= 2 * events
        shares = ["Children", "Self"] if has_children else ["Overhead"]
        found = _keys_by_form(text)
    if not (found and shares):
        return None
    by_column = {name: percents[n * events : (n + 1) * events] for n, name in enumerate(shares)}
    own = by_column.get("Self") or by_column.get("Overhead")
    total = by_column.get("Children", [])
    return OverheadLine(percents, own or ([] if total else percents[:events]), total, *found)


def _counted_row(line: str, columns: Columns, events: int) -> OverheadLine | None:
    """Returns a row of a table that has counts and no percentages."""
    if line.startswith(("#", "|")) or (columns.has_gaps and not _GAP.search(line)):
        return None
    names = []
    for name in columns.names:
        names += [f"{name} {event}" for event in range(events)] if name in COUNTS else [name]
    if not (found := _keys(line, names, is_last=names[-1] == SYMBOL)):
        return None
    cells, symbol = found
    counts = []
    for name in columns.counts:
        texts = [cells.pop(f"{name} {event}", "") for event in range(events)]
        if not all(map(_COUNT_CELL.fullmatch, texts)):
            return None
        counts.append(tuple(map(int, texts)))
    return OverheadLine([], [], [], cells, symbol, tuple(counts))


def _keys_by_form(text: str) -> tuple[dict[str, str], str] | None:
    """Returns the cells and the symbol of a row with no heading."""
    mark = SYMBOL_MARK.search(text)
    start = mark.start() if mark else len(text)
    known, others = {}, []
    for part in re.split(r"(\s++)", text[:start]):
        name = next((name for name, form in _KEY_FORMS.items() if form.fullmatch(part)), None)
        if name:
            known[name] = part
        else:
            others.append(part)
    rest = "".join(others)
    command = known.get("Pid:Command", "").partition(":")[2]
    if not mark:
        is_of_threads = command and rest.strip() in ("", command)
        return (known | {"Command": command}, "") if is_of_threads else None
    found = _keys(rest + text[start:], _USUAL_KEYS, is_last=False)
    return (found[0] | known, found[1]) if found else None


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
        are_words = all(key in _KEYS or key.startswith(COUNTS) for key in later)
        if not after and are_words:  # the gaps were collapsed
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
        figures = [name for name in columns.names if name in (*_SHARES, *COUNTS)]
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
