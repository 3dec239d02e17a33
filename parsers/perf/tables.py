"""Finds the tables of `perf report --stdio` in a text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ctview.parsers.template_brackets import open_angles

SYMBOL = "Symbol"
_SAMPLES = re.compile(r"#?\s*+Samples:\s*+([0-9]{1,15}[KMG]?)\s++of\s++events?\s++'([^']*+)")
_COUNT = re.compile(r"Event\s++count\s++\(approx\.\):\s*+([0-9]{1,20})")
_LOST = re.compile(r"#\s*+Total\s++Lost\s++Samples:\s*+([1-9][0-9]{0,20})")
_FIRST_COLUMN = r"(?:#\s*+)?(?:Overhead|Children|Self|Baseline(?:/0)?)"
_HEADING = re.compile(rf"{_FIRST_COLUMN}\s")
_KNOWN_COLUMN = re.compile(r"Symbol|Command|Shared\s++Object|Source:Line")
_COLUMN = re.compile(r"Shared\s++Object|Source\s++File|guest\s++\w++|[^\s#/]++")
_PERCENT = r"[0-9]{1,3}[.,][0-9]{2}%"
_PERCENTS = re.compile(rf"(?>{_PERCENT}(?:\s++|$))++")
_SEPARATOR = re.compile(rf"(?:{_FIRST_COLUMN}|(?>{_PERCENT} *+)++) *+([,;|@!^~])")  # of `-t`
# What `perf diff` puts beside the baseline: a change or a ratio.
_CHANGE = re.compile(rf"(?:{_PERCENT}\s++)?(?:[+-]{_PERCENT}|[0-9]++[.,][0-9]{{6}})\s.*\[[.k]\]")
_SYMBOL_MARK = re.compile(r"(?<!\S)\[[.kguH]\](?:\s++|$)")
_GAP = re.compile(r"\s{2,}+|\t")
_SHARE_COLUMNS = ("Overhead", "Children", "Self", "sys", "usr")
_LONGEST_ROW = 20_000


class OverheadLine(NamedTuple):
    percents: list[float]
    cells: dict[str, str]  # of the columns other than the percentages and the symbol
    symbol: str  # empty if the table is sorted by other keys

    @property
    def key(self) -> tuple[str, ...]:
        """Returns what the row is about, without its figures."""
        return self.symbol, *(text for text in self.cells.values() if not text.isdigit())


@dataclass
class Table:
    """The rows of one event, or of one group of events."""

    line: int
    event: str = ""
    samples: str = ""  # as printed, so perhaps `12K`
    count: int | None = None
    columns: list[str] = field(default_factory=list)
    rows: list[OverheadLine] = field(default_factory=list)
    lost: str = ""
    is_comparison: bool = False  # of `perf diff`
    has_heading: bool = False
    starts_anew: bool = False  # after prose, with a larger percentage than the row before

    @property
    def events(self) -> list[str]:
        """Returns the table's events. Those of a group share a table, with a column each."""
        inside = self.event.partition("{")[2].rstrip("} ") or self.event
        return inside.split(", ")

    @property
    def covered(self) -> float:
        """Returns the sum of the rows' self percentages, for the first event."""
        return sum(map(self.own, self.rows))

    @property
    def rounding(self) -> float:
        return 0.01 + 0.005 * len(self.rows)

    def has_children(self, row: OverheadLine) -> bool:
        is_wide = len(row.percents) >= 2 * len(self.events)
        return is_wide and (not self.columns or "Children" in self.columns)

    def total(self, row: OverheadLine, event: int = 0) -> float:
        return min(row.percents[event], 100) if event < len(row.percents) else 0

    def own(self, row: OverheadLine, event: int = 0) -> float:
        return self.total(row, event + len(self.events) * self.has_children(row))


def tables_of(lines: Iterable[tuple[int, str]]) -> list[Table]:
    """Returns the tables in order. Rows that prose only quotes from one of them are left out."""
    tables: list[Table] = []
    for piece in _pieces(lines):
        if tables and not piece.has_heading and _continues(tables[-1], piece):
            tables[-1].rows += piece.rows
            tables[-1].is_comparison |= piece.is_comparison
        elif piece.rows or piece.event or piece.is_comparison:
            tables.append(piece)
    return [table for table in tables if not _is_quotation(table, tables)]


def _continues(table: Table, piece: Table) -> bool:
    """Says whether rows with no heading are more of the table above, and not another listing."""
    if table.is_comparison != piece.is_comparison:
        return False
    if piece.starts_anew and piece.rows[1:] and table.rows[1:]:
        return False
    repeats = not {row.key for row in table.rows}.isdisjoint(row.key for row in piece.rows)
    whole = replace(table, rows=table.rows + piece.rows)
    return not repeats and whole.covered <= 100 + whole.rounding


def _is_quotation(table: Table, tables: list[Table]) -> bool:
    fuller = (other for other in tables if len(other.rows) > len(table.rows))
    return bool(table.rows and not table.has_heading) and any(
        all(row in other.rows for row in table.rows) for other in fuller
    )


def _pieces(lines: Iterable[tuple[int, str]]) -> Iterator[Table]:
    """Cuts the rows at each heading, after prose, and where their order starts again."""
    table, lost = Table(1), ""
    after_prose = in_graph = False
    for number, line in _unwrapped(lines):
        percents, is_change = _PERCENTS.match(line), bool(_CHANGE.match(line))
        row = _row(percents, table.columns) if percents else None
        if row or is_change:
            is_nested = "/" in table.columns  # by --hierarchy, so each branch starts again
            rises = row and table.rows and row.percents[0] > table.rows[-1].percents[0]
            restarts = rises and not (is_nested or table.is_comparison or is_change)
            if (table.rows or table.is_comparison) and (restarts or (after_prose and not in_graph)):
                yield table
                table = Table(
                    number, columns=table.columns, starts_anew=bool(restarts and after_prose)
                )
            table.rows += [row] if row else []
            table.is_comparison |= is_change
            after_prose = in_graph = False
            continue
        if samples := _SAMPLES.match(line):
            yield table
            table, lost = Table(number, samples[2], samples[1], lost=lost, has_heading=True), ""
        elif _is_heading(line):
            if table.rows or table.is_comparison:
                yield table
                table = Table(number)
            table.columns = [" ".join(name.split()) for name in _COLUMN.findall(line)]
            table.columns += ["/"] * (" / " in line)
            table.has_heading, table.is_comparison = True, table.columns[0] == "Baseline"
        elif found := _LOST.match(line):
            lost = found[1]
        elif percents or (line.startswith(("|", "---")) and line.strip("-")):
            in_graph = True
        elif not line.startswith(("#", ".")):
            after_prose = True
        if not table.rows and (count := _COUNT.search(line)):
            table.count = int(count[1])
    yield table


def _is_heading(line: str) -> bool:
    return bool(_HEADING.match(line) and (line[0] == "#" or _KNOWN_COLUMN.search(line)))


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    first, held, has_symbols = 0, "", True
    for number, line in lines:
        if not (line := _spaced(line.strip())):
            continue
        starts_anew = line.startswith(("#", "|", "--", "+", "```")) or _PERCENTS.match(line)
        if has_symbols and not starts_anew and _is_unfinished(held):
            held += " " + line
            continue
        if held:
            yield first, held
        first, held = number, line
        if _is_heading(line):
            has_symbols = SYMBOL in line
    yield first, held


def _spaced(line: str) -> str:
    """Undoes `-t`, under which perf also writes a dot for each separator in a name."""
    if not (separator := _SEPARATOR.match(line)):
        return line
    line = line.replace(separator[1], "  ").strip()
    return re.sub(r"(?<=[^\s.])\. (?=\S)", ", ", line) if separator[1] == "," else line


def _is_unfinished(line: str) -> bool:
    if len(line) > _LONGEST_ROW or not _PERCENTS.match(line):
        return False
    symbol = "".join(_SYMBOL_MARK.split(line, 1)[1:])
    return not symbol or open_angles(symbol) > 0 or symbol.count("(") > symbol.count(")")


def _row(percents: re.Match[str], columns: list[str]) -> OverheadLine | None:
    text = percents.string[percents.end() :]
    numbers = [float(each[:-1].replace(",", ".")) for each in percents[0].split()]
    names = [name for name in columns if name not in _SHARE_COLUMNS]
    names = names if columns else ["Command", "Shared Object", SYMBOL]
    if SYMBOL not in names:
        cells = _cells(text, names)
        return OverheadLine(numbers, cells, "") if text and len(cells) == len(names) else None
    before, *symbol = _SYMBOL_MARK.split(text, 1)
    if not (symbol and symbol[0]):
        return None
    at = names.index(SYMBOL)
    cells, name = _cells(before, names[:at]), symbol[0]
    if not columns or names[at + 1 :] not in ([], ["/"]):
        name, *after = _GAP.split(name)
        cells |= dict(zip(names[at + 1 :], after, strict=False))
    return OverheadLine(numbers, cells, " ".join(name.split()).removesuffix(" (inlined)"))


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
    return cells
