"""Parses the heading and the rows of a `perf report` table, and guesses columns with no heading.

Pasted text loses its alignment, so cells are matched to columns by order and not by position.
"""

import re
from collections.abc import Sequence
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
# Without a heading, these sort keys are recognised by their form.
_KEY_FORMS = {"Time": re.compile(r"[0-9]++[.,][0-9]{6,9}"), "Pid:Command": _THREAD}
_COUNT_CELL = re.compile("[0-9]{1,20}")
_LONGEST_HEADING = 20_000

# perf sets the percentages of a group's events closer together than those of two columns.
_OF_A_GROUP = re.compile(r"[\d.,]++% {3}\d[.,]")
_OF_TWO_COLUMNS = re.compile(r"[\d.,]++%(?: {5}\d| {4}\d\d| {3}100)[.,]")
_ROUNDING = 0.005  # of one percentage
_CHILDREN_ASSUMED = (
    "perf's rows have no heading, so their percentages are assumed to be Children and Self; "
    "if they really belong to different perf events, the costs shown are wrong; include the "
    "heading to be sure"
)
_OTHERS_LEFT_OUT = (
    "perf's rows have no heading, so their first percentage is assumed to be Overhead and the "
    "others are left out"
)


class OverheadLine(NamedTuple):
    percents: list[float]  # all of them, as printed
    own: list[float]  # one for each event; empty if the table has totals alone
    total: list[float]  # empty if the table has no Children column
    cells: dict[str, str]  # of the columns other than the percentages and the symbol
    symbol: str  # empty if the table is sorted by other keys
    counts: tuple[tuple[int, ...], ...] = ()  # with no percentages: by `Columns.counts` and event

    @property
    def key(self) -> tuple[str, ...]:
        """Returns the cells that identify this `perf report` row, such as its symbol and command.

        Numeric cells are left out.
        """
        return self.symbol, *(text for text in self.cells.values() if not text.isdigit())

    def is_copy_of(self, other: "OverheadLine") -> bool:
        return (self.percents, self.counts, self.key) == (other.percents, other.counts, other.key)


@dataclass(frozen=True)
class Columns:
    """The columns that the heading of a perf table names. Without a heading, `names` is empty."""

    names: tuple[str, ...] = ()
    is_hierarchy: bool = False
    has_gaps: bool = False  # runs of spaces were not collapsed

    @cached_property
    def shares(self) -> list[str]:
        return [name for name in self.names if name in _SHARES]

    @cached_property
    def counts(self) -> list[str]:
        """Returns the names of the perf table's count columns (Samples, Period).

        Returns [] if the table has percentages, which are then used instead.
        """
        return [] if self.shares else [name for name in self.names if name in COUNTS]

    @property
    def is_sorted(self) -> bool:
        """Returns whether perf sorts this table by a percentage in its first column, descending."""
        if self.is_hierarchy or "Time" in self.names:  # each slice of time may start anew
            return False
        return not self.names or self.names[0] in _SHARES

    @property
    def fallback_share(self) -> str:
        """Returns the name of a substitute cost column, for a perf table that lacks the usual ones.

        The usual cost columns are Overhead, Self, Children and Baseline. The substitute is the
        table's first column of percentages, such as `sys`. Returns "" if the table has a usual
        column, or has no percentages.
        """
        has_main = not {"Overhead", "Self", "Children", "Baseline"}.isdisjoint(self.names)
        return "" if has_main or not self.shares else self.shares[0]


def read_heading(line: str, *, is_expected: bool = False) -> Columns | None:
    """Parses the column heading of a perf table, or returns None if the line is not one.

    Set `is_expected` if the line is just below perf's `Samples:` line. A heading is likely there,
    so the checks are less strict.
    """
    if len(line) > _LONGEST_HEADING or not _ANY_MAIN_SHARE.search(line) or "%" in line:
        return None
    has_gaps = bool(_GAP.search(line.lstrip("# ")))
    names = _names(line, has_gaps=has_gaps)
    if set(names).isdisjoint(_MAIN_SHARES):
        has_counts = not set(names).isdisjoint(COUNTS) and not set(names) <= set(COUNTS)
        is_heading = has_counts and set(names) <= set(_KEYS) and (is_expected or SYMBOL in names)
        return Columns(tuple(names), has_gaps=has_gaps) if is_heading else None
    has_key = not set(names).isdisjoint(set(_KEYS) - {"Time"})
    is_prose = any(name[0].islower() and name not in _SHARES for name in names)
    if is_expected and (has_gaps or (has_key and not is_prose)):
        is_heading = True
    elif names[0] in _MAIN_SHARES and names[0] != "Latency":
        is_heading = has_key or line[0] == "#"
    else:  # a post's own title may have the same words
        has_two_shares = sum(name in _SHARES for name in names) > 1
        is_heading = has_key and not is_prose and (has_gaps or has_two_shares)
    if SYMBOL not in names:  # in a table of branches, the cost belongs to the branch's source
        names = [name.removeprefix("Source ") if " S" in name else name for name in names]
    return Columns(tuple(names), " / " in line, has_gaps) if is_heading else None


def _names(heading: str, *, has_gaps: bool) -> list[str]:
    names: list[str] = []
    for part in _GAP.split(heading):
        after_unknown = False
        for name in map(_full_column_name, _NAME.findall(part)):
            is_unknown = name not in _SHARES and name not in _KEYS and " " not in name
            if is_unknown and after_unknown and has_gaps and "/" not in part:
                names[-1] += f" {name}"
            else:
                names.append(name)
            after_unknown = is_unknown
    return names


def _full_column_name(name: str) -> str:
    """Completes a column name that perf's interactive screen truncated to the column's width."""
    if len(name) >= 3 and name not in ("Source", "Pid", "Tid"):
        for key in _KEYS:
            if key.startswith(name):
                return key
    return name


def read_row(line: str, columns: Columns, events: int) -> OverheadLine | None:
    """Parses one row of a perf table, or returns None if the line is not a row.

    `events` is the number of perf events that the table shows side by side. Each percentage column
    has one value per event.
    """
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
        parsed = _keys(text, keys, is_last=keys[-1:] == [SYMBOL])
    else:
        has_children = len(percents) >= 2 * events
        shares = ["Children", "Self"] if has_children else ["Overhead"]
        parsed = _keys_by_form(text)
    if not (parsed and shares):
        return None
    by_column = {name: percents[n * events : (n + 1) * events] for n, name in enumerate(shares)}
    own = by_column.get("Self") or by_column.get("Overhead")
    total = by_column.get("Children", [])
    return OverheadLine(percents, own or ([] if total else percents[:events]), total, *parsed)


def _counted_row(line: str, columns: Columns, events: int) -> OverheadLine | None:
    """Parses a row of a perf table that has Samples or Period counts and no percentages."""
    if line.startswith(("#", "|")) or (columns.has_gaps and not _GAP.search(line)):
        return None
    names = []
    for name in columns.names:
        names += [f"{name} {event}" for event in range(events)] if name in COUNTS else [name]
    if not (parsed := _keys(line, names, is_last=names[-1] == SYMBOL)):
        return None
    cells, symbol = parsed
    counts = []
    for name in columns.counts:
        texts = [cells.pop(f"{name} {event}", "") for event in range(events)]
        if not all(map(_COUNT_CELL.fullmatch, texts)):
            return None
        counts.append(tuple(map(int, texts)))
    return OverheadLine([], [], [], cells, symbol, tuple(counts))


def _keys_by_form(text: str) -> tuple[dict[str, str], str] | None:
    """Parses the text after a perf row's percentages, guessing columns as there is no heading.

    Returns (cells by column name, symbol), or None if the text does not look like a row.
    """
    mark = SYMBOL_MARK.search(text)
    start = mark.start() if mark else len(text)
    cells, others = {}, []
    for part in re.split(r"(\s++)", text[:start]):
        name = next((name for name, form in _KEY_FORMS.items() if form.fullmatch(part)), None)
        if name:
            cells[name] = part
        else:
            others.append(part)
    rest = "".join(others)
    command = cells.get("Pid:Command", "").partition(":")[2]
    if not mark:
        is_of_threads = command and rest.strip() in ("", command)
        return (cells | {"Command": command}, "") if is_of_threads else None
    parsed = _keys(rest + text[start:], _USUAL_KEYS, is_last=False)
    return (parsed[0] | cells, parsed[1]) if parsed else None


def _share_columns(line: str, columns: Columns, count: int) -> list[str]:
    """Returns a column name for each of the `count` percentages in the perf row `line`.

    Returns [] if the percentages cannot be matched to columns.
    """
    shares = columns.shares
    if count == len(shares):
        return shares
    if count < len(shares):  # such as a line of a call chain
        return []
    unknown = [name for name in columns.names if name not in _SHARES and name not in _KEYS]
    if len(shares) + len(unknown) == count:
        return [name for name in columns.names if name not in _KEYS]
    before, *symbol = SYMBOL_MARK.split(line, 1)
    for cells in (_GAP.split(line), before.split() + symbol):
        if len(cells) == len(columns.names):
            pairs = zip(columns.names, cells, strict=True)
            return [name for name, cell in pairs if _PERCENT_CELL.fullmatch(cell)]
    return shares if list(columns.names[: len(shares)]) == shares else []


def _keys(text: str, names: list[str], *, is_last: bool) -> tuple[dict[str, str], str] | None:
    """Parses the text that follows the percentages in a `perf report` row.

    `names` are the columns in that text, and `is_last` is whether Symbol is the last column.
    Returns (cells by column name, symbol), or None if the text does not match the columns.
    """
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
    cells = {}  # the gaps were collapsed, so only the first and last words are certain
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
    """Parses the rows of `perf report --hierarchy`, which indents each sort key one level more."""

    def __init__(self) -> None:
        self._above: list[tuple[int, dict[str, str]]] = []  # the indentation and cell of each

    def read(self, line: str, indent: int, columns: Columns, events: int) -> OverheadLine | None:
        """Parses one line of `perf report --hierarchy`, where rows are nested by indentation.

        Returns a row only if the line is at the top level or names a symbol, and None otherwise. A
        symbol's row also gets the cells of its parent rows, such as the command and the binary.
        """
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


class PercentLayout(NamedTuple):
    """Says which percentage is the self cost, in `perf report` rows that have no heading.

    `own` is the index of that percentage in a row. If `own` is not 0, the row's first percentage is
    the inclusive cost. `warning` is a message for the user if the choice is uncertain.
    """

    own: int
    warning: str = ""


def spacing_of(line: str) -> str:
    """Classifies the gap after a perf row's first percentage, to tell what the second one means.

    Returns "group" for the narrow gap between perf events that were recorded as a group, "columns"
    for the wider gap between two columns such as Children and Self, and "" if it is neither.
    """
    if _OF_A_GROUP.match(line):
        return "group"
    return "columns" if _OF_TWO_COLUMNS.match(line) else ""


def layout_of(rows: Sequence[Sequence[float]], spacings: set[str]) -> PercentLayout:
    """Guesses which percentage is the self cost in perf rows that have no heading.

    `rows` holds each row's percentages, which are examined first. If they are inconclusive, the
    width of the gap between the percentages decides. `spacings` holds the kinds of gap seen, as
    classified by `spacing_of`.
    """
    width = min(map(len, rows))
    if width == 1:
        return PercentLayout(0)
    # --show-cpu-utilization divides the self cost into sys and usr, and perhaps a guest's.
    for own in (0, 1):
        if width - own in (3, 5) and all(_is_divided(row[own:width]) for row in rows):
            return PercentLayout(own)
    own = 1 if width % 2 else width // 2  # all the totals stand before the self costs
    if any(row[own] > row[0] for row in rows):
        return PercentLayout(0, _OTHERS_LEFT_OUT)
    excess, rounding = sum(row[0] for row in rows) - 100, _ROUNDING * (len(rows) + 2)
    if excess > rounding or all(row[own] == row[0] for row in rows):
        return PercentLayout(own)
    if "columns" in spacings:
        return PercentLayout(own)
    if "group" in spacings or (len(rows) > 1 and excess >= -rounding):
        return PercentLayout(0, _OTHERS_LEFT_OUT)
    return PercentLayout(own, _CHILDREN_ASSUMED)


def _is_divided(percents: Sequence[float]) -> bool:
    whole, *parts = percents
    return abs(whole - sum(parts)) <= _ROUNDING * len(percents)
