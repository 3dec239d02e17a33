"""Parses `perf report --stdio`, which prints a table of percentages for each event."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.perf.naming import Functions, Metric, metrics_of, time_like
from ctview.parsers.template_brackets import open_angles

_SAMPLES = re.compile(r"#?\s*+Samples:\s*+([0-9]{1,15}[KMG]?)\s++of\s++events?\s++'([^']*+)")
_COUNT = re.compile(r"Event\s++count\s++\(approx\.\):\s*+([0-9]{1,20})")
_LOST = re.compile(r"#\s*+Total\s++Lost\s++Samples:\s*+([1-9][0-9]{0,20})")
_HEADING = re.compile(r"#?\s*+(?:Overhead|Children)\s")
_COLUMN = re.compile(r"Shared\s++Object|guest\s++\w++|[^\s#/]++")
_PERCENTS = re.compile(r"(?>[0-9]{1,3}[.,][0-9]{2}%(?:\s++|$))++")
_SYMBOL_MARK = re.compile(r"(?<!\S)\[[.kguH]\](?:\s++|$)")
_GAP = re.compile(r"\s{2,}+")
_SHARE_COLUMNS = ("Overhead", "Children", "Self", "sys", "usr")
_LONGEST_ROW = 20_000


class OverheadLine(NamedTuple):
    percents: list[float]
    cells: dict[str, str]  # of the columns between the percentages and the symbol
    symbol: str


@dataclass
class Table:
    line: int
    event: str = ""
    samples: str = ""  # as printed, so perhaps `12K`
    count: int | None = None
    columns: list[str] = field(default_factory=list)
    rows: list[OverheadLine] = field(default_factory=list)
    lost: str = ""

    @property
    def events(self) -> list[str]:
        """Returns the table's events. Those of a group share a table, with a column each."""
        inside = self.event.partition("{")[2].rstrip("} ") or self.event
        return inside.split(", ")


def tables_of(lines: Iterable[tuple[int, str]]) -> list[Table]:
    tables, lost = [Table(1)], ""
    for number, line in _unwrapped(lines):
        table = tables[-1]
        if percents := _PERCENTS.match(line):
            if row := _row(percents, table.columns):
                table.rows.append(row)
            continue
        if samples := _SAMPLES.match(line):
            tables.append(table := Table(number, samples[2], samples[1], lost=lost))
            lost = ""
        elif _HEADING.match(line) and ("#" in line or "Symbol" in line):
            if table.rows:
                tables.append(table := Table(number))
            table.columns = [" ".join(name.split()) for name in _COLUMN.findall(line)]
        elif found := _LOST.match(line):
            lost = found[1]
        if not table.rows and (count := _COUNT.search(line)):
            table.count = int(count[1])
    return [table for table in tables if table.rows or table.event]


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    first, held = 0, ""
    for number, line in lines:
        if not (line := line.strip()):
            continue
        starts_anew = line.startswith(("#", "|", "--")) or _PERCENTS.match(line)
        if not starts_anew and _is_unfinished(held):
            held += " " + line
        else:
            yield first, held
            first, held = number, line
    yield first, held


def _is_unfinished(line: str) -> bool:
    if len(line) > _LONGEST_ROW or not _PERCENTS.match(line):
        return False
    symbol = "".join(_SYMBOL_MARK.split(line, 1)[1:])
    return not symbol or open_angles(symbol) > 0 or symbol.count("(") > symbol.count(")")


def _row(percents: re.Match[str], columns: list[str]) -> OverheadLine | None:
    middle, *symbol = _SYMBOL_MARK.split(percents.string[percents.end() :], 1)
    if not (symbol and symbol[0]):
        return None
    before = columns[: columns.index("Symbol")] if "Symbol" in columns else columns
    names = [name for name in before if name not in _SHARE_COLUMNS]
    names = names if columns else ["Command", "Shared Object"]
    texts = _GAP.split(middle.strip())
    if len(texts) == len(names):
        cells = dict(zip(names, texts, strict=True))
    else:  # the gaps were collapsed, so only the ends are sure
        words = middle.split()
        cells = dict(zip(names, words, strict=False)) if len(words) == len(names) else {}
        if words and names[:1] == ["Samples"]:
            cells["Samples"] = words[0]
        if words and names[-1:] == ["Shared Object"]:
            cells["Shared Object"] = words[-1]
    name = symbol[0] if columns[-1:] == ["Symbol"] else _GAP.split(symbol[0])[0]
    numbers = [float(text[:-1].replace(",", ".")) for text in percents[0].split()]
    return OverheadLine(numbers, cells, " ".join(name.split()).removesuffix(" (inlined)"))


def parse(source: Input) -> Profile:
    found = tables_of(source.lines())
    tables = [table for table in found if table.rows]
    if not tables:
        if not found:
            return Profile()
        cause = "a perf report with no rows of symbols; make it with perf report --stdio"
        raise ParseError(source.name, cause, found[0].line)
    builder = ProfileBuilder("perf-report")
    functions = Functions(builder)
    scaled = list(dict.fromkeys(table.event for table in tables if _is_scaled(table)))
    metrics = metrics_of(builder, scaled)
    is_single = len({table.event for table in tables}) == 1
    units: list[int] = []
    for table in found:
        place = f"{source.name}:{table.line}"
        if table.lost:
            builder.warn(f"{place}: perf lost {table.lost} samples")
        if not table.rows:
            if table.samples != "0":
                builder.warn(f"{place}: the table of {table.event} has no rows of symbols")
            continue
        if not _is_scaled(table):
            builder.warn(f"{place}: no count is given for one event, so costs are percentages")
        for column, event in enumerate(table.events):
            metric = metrics[event] if _is_scaled(table) else Metric(f"{event} percent".strip())
            # A second table of one event is another run.
            if not units or metric.name in builder.unit(units[-1]).total:
                commands = {row.cells.get("Command") for row in table.rows}
                units.append(builder.add_unit(commands.pop() if len(commands) == 1 else None, {}))
            shares = _Shares(builder, functions, table, column)
            shares.charge(units[-1], metric, with_samples=is_single and len(table.events) == 1)
            if (covered := shares.covered) < 99.99 - 0.005 * len(table.rows):
                builder.warn(
                    f"{place}: the rows cover {covered:.1f}%: it is cut short, or filtered"
                )
    builder.warn(f"{source.name}: costs come from rounded percentages; perf script has exact ones")
    profile = builder.build()
    profile.first_metric = time_like(metrics.values()) or next(iter(profile.metrics), None)
    return profile


def _is_scaled(table: Table) -> bool:
    """Says whether percentages can become counts. A group's count is of all its events."""
    return bool(table.count and table.events == [table.event] and table.event)


class _Shares:
    """The column of one event, by function."""

    def __init__(
        self, builder: ProfileBuilder, functions: Functions, table: Table, column: int
    ) -> None:
        self._builder, self._table, self._column = builder, table, column
        self._rows: defaultdict[int, list[OverheadLine]] = defaultdict(list)
        for row in table.rows:
            self._rows[functions.entry(row.symbol, row.cells.get("Shared Object", ""))].append(row)
        self.covered = sum(self._own(row) for row in table.rows)

    def _has_children(self, row: OverheadLine) -> bool:
        columns, width = self._table.columns, len(self._table.events)
        return len(row.percents) >= 2 * width and (not columns or "Children" in columns)

    def _percent(self, row: OverheadLine, position: int) -> float:
        return min(row.percents[position], 100) if position < len(row.percents) else 0

    def _own(self, row: OverheadLine) -> float:
        skipped = len(self._table.events) if self._has_children(row) else 0
        return self._percent(row, skipped + self._column)

    def _total(self, rows: list[OverheadLine]) -> float | None:
        """Returns the total of rows that share a name, if it is known.

        Such rows, as overloads, may call each other unless their commands differ.
        """
        if not all(map(self._has_children, rows)):
            return None
        total = sum(self._percent(row, self._column) for row in rows)
        may_nest = max(Counter(row.cells.get("Command") for row in rows).values()) > 1
        return None if may_nest and total > sum(map(self._own, rows)) else min(total, 100)

    def charge(self, unit: int, metric: Metric, *, with_samples: bool) -> None:
        table, builder = self._table, self._builder
        whole = (table.count or 0) / metric.per_unit if _is_scaled(table) else 100
        totals = builder.unit(unit).total
        totals[metric.name] = whole
        samples = [row.cells.get("Samples", "") for row in table.rows]
        with_samples &= all(re.fullmatch("[0-9]{1,15}", text) for text in samples)
        if with_samples:
            printed = int(table.samples) if table.samples.isdigit() else 0
            totals["samples"] = max(printed, sum(map(int, samples)))
        for entry, rows in self._rows.items():
            own = {metric.name: sum(map(self._own, rows)) * whole / 100}
            if with_samples:
                own["samples"] = sum(int(row.cells["Samples"]) for row in rows)
            total = self._total(rows)
            if total is None and self._has_children(rows[0]):
                builder.note(entry, "Several symbols share this row, so its total is unknown.")
            inclusive = {} if total is None else {metric.name: total * whole / 100}
            builder.add(entry, unit, own=own, total=inclusive)
