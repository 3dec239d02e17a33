"""Finds LLVM's timer tables in text, and checks each against its own totals."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from operator import itemgetter

from ctview.parsers.compile_log.llvm_groups import ROUNDING, TITLES, Cost, Group, Kind
from ctview.parsers.profile_helpers import Warn

_TIME = r"[0-9]{1,9}[.,][0-9]{4}"
_CELL = re.compile(rf"\s*(?:({_TIME})\s*\(\s*([0-9]{{1,3}}[.,][0-9])%\)|-----(?!\S))")
_FOUR_CELLS = re.compile(_CELL.pattern * 4)
_ROW_START = re.compile(rf"{_TIME}(?:\s*\(|$)|-----(?:\s|$)")
_COUNTER = re.compile(r"\s*(-?[0-9]{1,19})(?!\S)")
_STATED = re.compile(
    rf"Total\s+Execution\s+Time:\s+{_TIME}\s+seconds\s+\(({_TIME})\s+wall\s+clock\)"
)
_COLUMN = re.compile(r"--\s?(User\sTime|System\sTime|User\+System|Wall\sTime|Mem|Instr|Name)\s?--")
_METRICS = {
    "User Time": "user",
    "System Time": "system",
    "User+System": "",
    "Wall Time": "wall",
    "Mem": "memory",
    "Instr": "instructions",
}
# Of three cells the first may be user or system time.
_UNLABELLED = {1: ["wall"], 3: ["", "", "wall"], 4: ["user", "system", "", "wall"]}
_TOTAL_NAMES = ("Total", "TOTAL")
_MAIL_WIDTHS = range(60, 81)
_MAX_STRAY_LINES = 20


def read_groups(blocks: Iterable[tuple[int, str]], warn: Warn) -> Iterator[Group]:
    """Yields LLVM's timer tables in the text, in order.

    A table that is interleaved with other output has `torn` set, so that its numbers are not used.
    """
    table: _TableReader | None = None
    before: deque[tuple[int, str]] = deque(maxlen=4)
    unused_titles = 0
    unfinished = False  # a table without a title may be the rest of an earlier table

    def lines() -> Iterator[tuple[int, str]]:
        for number, block in blocks:
            start = 0
            while start < len(block):
                end = block.find("\n", start) + 1 or len(block)
                yield number, block[start:end]
                count, length = table.take_plain_rows(number + 1, block, end) if table else (0, 0)
                start, number = end + length, number + 1 + count

    for number, line in lines():
        text = line.strip()
        if not text:
            continue
        is_head = _is_table_head(text)
        is_row = bool(_ROW_START.match(text)) and not (is_head or "===" in text)
        if table and not is_row and table.is_ended_by(text, is_head):
            unfinished = True
            yield from table.finish(warn)
            table = None
        if table is None and (is_head or (is_row and _CELL.match(text))):
            first_line, title = _title(before) if is_head else (None, None)
            table = _TableReader(Group(title, first_line or number, number))
            table.group.torn = unused_titles > (title in TITLES) or (title is None and unfinished)
            table.group.after_text = bool(before) and before[0][0] < table.group.first_line
            unused_titles = 0
            before.clear()
        if table is None:
            before.append((number, text))
            unused_titles += len(before) > 1 and _is_rule(before[-2][1]) and text in TITLES
        elif table.feed(number, line, text, is_row):
            unfinished |= table.group.torn
            yield from table.finish(warn)
            table = None
    if table:
        yield from table.finish(warn)


def _is_rule(text: str) -> bool:
    return "===---" in text


def _is_table_head(text: str) -> bool:
    return ("Execution" in text and "Time:" in text) or (
        "--" in text and bool(_COLUMN.search(text))
    )


def _title(before: deque[tuple[int, str]]) -> tuple[int | None, str | None]:
    """Returns the first line number and the title of the banner above an LLVM timer table.

    `before` holds the lines just above the table. Returns (None, None) if there is no banner.
    """
    lines = list(before)
    underlined = bool(lines) and _is_rule(lines[-1][1])
    if underlined:
        lines.pop()
    if lines:
        number, text = lines.pop()
        title = " ".join(text.split())
        overlined = bool(lines) and _is_rule(lines[-1][1])
        if title in TITLES or (overlined and underlined):
            return lines[-1][0] if overlined else number, title
    return None, None


def _number(text: str | None) -> float:
    return float(text.replace(",", ".")) if text else 0.0  # `-----` stands for a column of zeros


@lru_cache(maxsize=32)
def _plain_rows(times: tuple[str, ...], counters: int) -> re.Pattern[str]:
    """Returns a regex for `findall` that reads consecutive intact rows of an LLVM timer table.

    `times` has the metric name of each time column, or "" for a column to skip. `counters` is the
    number of integer columns, such as memory.

    Each match captures the whole row, each wanted time, the wall time's percentage, the integers
    and the timer's name. A line that is not a row ends the search: the regex then consumes the rest
    of the text.
    """
    time, share = r"[0-9]{1,9}+\.[0-9]{4}", r"[0-9]{1,3}+\.[0-9]"
    cells = "".join(
        rf" *+({'' if metric else '?:'}{time}) \( *+({'' if metric == 'wall' else '?:'}{share})%\)"
        for metric in times
    )
    cells += r" ++(-?[0-9]{1,19})" * counters
    # A name must contain nothing that could be part of a heading, a rule or another row.
    name = r"(?!Total\n|TOTAL\n)[A-Za-z](?>[!-$&-,.-9;<>-~]++| (?=\S)|-(?!-)|:(?<!Time:))*+"
    return re.compile(rf"({cells} ++({name}))\n|(?s:.++)")


class _TableReader:
    """Parses one LLVM timer table line by line, and rejoins rows that a mail client wrapped."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self._heading = ""
        self._times: list[str] = []
        self._counters: list[str] = []
        self._shares: list[tuple[float, float]] = []  # each row's wall time and its percentage
        self._partial = ""  # a row that has no name yet
        self._stray: list[str] = []  # other lines since the last row
        self._width = self._widest = 0
        self._ended = False

    def _titled(self, kind: Kind) -> bool:
        return TITLES.get(self.group.title or "") is kind

    def is_ended_by(self, text: str, is_head: bool) -> bool:
        if _is_rule(text):
            between_rows = text.startswith("===") and self._shares and not self._partial
            self.group.torn |= not between_rows or self._titled(Kind.WHOLE)
            return True
        is_next_head = is_head and ("Execution" in text or bool(self._shares))
        self.group.torn |= is_next_head and "%)" in text
        return is_next_head or len(self._stray) > _MAX_STRAY_LINES

    def take_plain_rows(self, number: int, block: str, start: int) -> tuple[int, int]:
        """Parses consecutive intact rows of an LLVM timer table, starting at `block[start]`.

        This is faster than calling `feed` for each line. `number` is the first row's line number.
        Returns (number of rows, number of characters consumed).
        """
        if not self._times or self._partial or self._stray:
            return 0, 0
        matches = _plain_rows(tuple(self._times), len(self._counters)).findall(block, start)
        if matches and not matches[-1][0]:
            matches.pop()
        if not matches:
            return 0, 0
        lines, *cells, names = zip(*matches, strict=True)
        columns = [list(map(float, column)) for column in cells]
        times = list(filter(None, self._times))  # the last is wall time
        self._shares += zip(columns[len(times) - 1], columns.pop(len(times)), strict=True)
        costs = map(dict, map(zip, repeat([*times, *self._counters]), zip(*columns, strict=True)))
        self.group.rows += zip(names, costs, strict=True)
        self.group.last_line, self._width = number + len(lines) - 1, len(lines[-1])
        self._widest = max(self._widest, *map(len, lines))
        return len(lines), sum(map(len, lines)) + len(lines)

    def feed(self, number: int, line: str, text: str, is_row: bool) -> bool:
        """Parses one line of an LLVM timer table, and returns whether the line ends the table.

        `number` is the line number. `line` is the raw line, and `text` is its stripped form.
        `is_row` is whether the line starts like a timer's row.
        """
        cut = not line.endswith("\n")
        if is_row or self._partial:
            if self._stray:
                self._resolve_stray_lines()
            self._width = len(line.rstrip())
            self._widest = max(self._widest, self._width)
            self._read_row(f"{self._partial} {text}", cut)
        elif "%)" in text and not cut:
            self.group.torn = True
            self._ended = text.endswith(_TOTAL_NAMES)
        elif self._shares or not ("--" in text or "Execution" in text):
            self._stray.append(text)
            return False
        elif "Execution" not in text:
            self._heading += " " + text
        elif stated := _STATED.fullmatch(text):
            self.group.total = {"wall": _number(stated[1])}
            # The ungrouped timers have no such line, so it comes from another table.
            self.group.torn |= self._titled(Kind.STAGES)
        else:
            self.group.torn |= not cut
        self.group.last_line = number
        return self._ended

    def _resolve_stray_lines(self) -> None:
        """Handles the lines of other text found between two rows of an LLVM timer table.

        The rest of a wrapped timer name is joined to the row above, and an ellipsis is ignored.
        After any other text, the row above is discarded, since another program may have written
        into its name.
        """
        stray, self._stray, rows = self._stray, [], self.group.rows
        if not rows or not any(map(str.isalnum, "".join(stray))):
            return
        name, cost = rows[-1]
        overflowed = self._width + 1 + len(stray[0].split()[0]) > _MAIL_WIDTHS.start
        if overflowed and max(self._widest, *map(len, stray)) < _MAIL_WIDTHS.stop:
            rows[-1] = " ".join([name, *" ".join(stray).split()]), cost
        elif not stray[0].startswith((".", "…", "[.", "<", "(")):
            rows.pop()  # the other program may have begun writing in the middle of this name

    def _read_row(self, text: str, cut: bool) -> None:
        self._partial = ""
        if match := _FOUR_CELLS.match(text):
            cells, end = match.groups(), match.end()
        else:
            cells, end = (), 0
            while len(cells) < 8 and (match := _CELL.match(text, end)):
                cells, end = cells + match.groups(), match.end()
        counters = []
        while match := _COUNTER.match(text, end):
            counters.append(float(match[1]))
            end = match.end()
        name = " ".join(text[end:].split())
        if cut and name not in _TOTAL_NAMES:
            return
        if len(text) < 200 and (not name or (_ROW_START.match(name) and ")" not in name)):
            self._partial = text
            return
        if not self._times:
            self._choose_columns(len(cells) // 2)
        self._ended = name in _TOTAL_NAMES
        lacks_counters = len(counters) < len(self._counters)
        if not cells or len(cells) != 2 * len(self._times) or lacks_counters or "%)" in name:
            self.group.torn = True
            self._ended = name.endswith(_TOTAL_NAMES)
            return
        times = zip(self._times, cells[::2], strict=True)
        cost = {metric: _number(value) for metric, value in times if metric}
        cost.update(zip(self._counters, counters, strict=False))
        if self._ended:
            self._read_total(cost)
        else:
            self.group.rows.append((name, cost))
            self._shares.append((cost["wall"], _number(cells[-1])))

    def _choose_columns(self, cells: int) -> None:
        labels = _COLUMN.findall(" ".join(self._heading.split()))
        metrics = [_METRICS[label] for label in labels if label != "Name"]
        if metrics.count("wall") == 1:
            split = metrics.index("wall") + 1
            self._times, self._counters = metrics[:split], metrics[split:]
            self.group.zero = tuple(name for name in ("user", "system") if name not in metrics)
        else:
            self._times = _UNLABELLED.get(cells, ["", "wall"])

    def _read_total(self, cost: Cost) -> None:
        self.group.torn |= self.group.total.get("wall", cost["wall"]) != cost["wall"]
        self.group.total = cost

    def _check_sums(self) -> None:
        group = self.group
        total, costs = group.total, [cost for _, cost in group.rows]
        times = total.keys() & {"wall", "user", "system"}
        shortfalls = [total[name] - sum([cost.get(name, 0.0) for cost in costs]) for name in times]
        slack = ROUNDING * (len(group.rows) + 2)
        # A row from another table has a percentage that does not match this table's total.
        wall = total["wall"]
        errors = [abs(value - wall * percent / 100) for value, percent in self._shares]
        group.torn |= (
            min(shortfalls) < -slack or max(errors, default=0) > 2.1 * ROUNDING + 0.00051 * wall
        )
        all_named = len(group.rows) == len(self._shares)
        group.complete = self._ended and all_named and max(shortfalls) <= slack
        if self._ended and not group.complete and self._titled(Kind.WHOLE):
            group.torn = True  # nobody shortens so small a table on purpose

    def finish(self, warn: Warn) -> Iterator[Group]:
        group = self.group
        if "----Name----" in self._heading:
            warn(
                group.first_line, "skipped an MLIR timing table; its nested rows are not supported"
            )
            return
        group.torn |= not TITLES.keys().isdisjoint(map(itemgetter(0), group.rows))
        if "wall" in group.total:
            self._check_sums()
        what = f"the table '{group.title}'" if group.title else "a table of LLVM timers"
        if group.torn:
            warn(group.first_line, f"{what} is mixed with other output, and is left out")
        elif not group.complete:
            warn(group.last_line, f"{what} {'lacks rows' if self._ended else 'is cut short'}")
        if group.rows and group.title is None and not group.torn:
            warn(
                group.first_line,
                f"{what} has no title; ctview guessed from its rows what it measures, such as "
                "passes or analyses",
            )
        if group.rows or group.torn:
            yield group
