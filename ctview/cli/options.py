"""Declares the options that several commands share, and holds their values."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from math import isnan
from pathlib import Path
from typing import Any, TypeVar

import click

from ctview.cli.shell_completion import formats, one_of, views
from ctview.load.options import LoadOptions
from ctview.model.activity import Focus
from ctview.model.saving import check_writable
from ctview.parsers.input import MAX_BYTES
from ctview.source.lookup.finder import SourceOptions

_Command = TypeVar("_Command", bound=Callable[..., Any])
_ROWS_FOR_PEOPLE = 20
_ROWS_ON_A_PAGE = 500
_SECONDS = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
_TIME_RANGE = re.compile(rf"(-?{_SECONDS})?:({_SECONDS})?")


@dataclass(frozen=True)
class Options:
    """The values of the command-line options that several commands share.

    An option that the current command does not have keeps its default value.
    """

    json: bool = False
    csv: bool = False
    markdown: bool = False
    html: bool = False
    views: tuple[str, ...] = ()
    metric: str | None = None
    pattern: re.Pattern[str] | None = None
    top: int | None = None
    format: str | None = None
    max_size: int = MAX_BYTES >> 20
    folders: tuple[Path, ...] = ()
    maps: tuple[tuple[str, str], ...] = ()
    binary: Path | None = None
    output: Path | None = None
    compile_commands: Path | None = None
    interval: float = 1.0
    duration: float | None = None
    no_lines: bool = False
    pause: bool = False
    no_cache: bool = False
    own: bool = False
    fold_inlined: bool = False
    hidden: bool = False
    during: tuple[float | None, float | None] = (None, None)
    threads: tuple[str, ...] = ()
    processes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.json + self.csv + self.markdown > 1:
            raise click.UsageError("choose one of --json, --csv and --markdown")
        if self.html and (self.json or self.csv or self.markdown):
            raise click.UsageError("choose --html or another format, not both")
        if self.output:
            check_writable(self.output)

    @property
    def prints(self) -> bool:
        """Whether an output format such as --json was chosen, so the app must not open."""
        return self.json or self.csv or self.markdown or self.html

    @property
    def focus(self) -> Focus:
        """The time range, threads and processes that --during, --thread and --process select."""
        return Focus(*self.during, self.threads, self.processes)

    @property
    def row_limit(self) -> int | None:
        """The number of rows to print of each table, or None for all."""
        default = 0 if self.json or self.csv else _ROWS_ON_A_PAGE if self.html else _ROWS_FOR_PEOPLE
        return (default if self.top is None else self.top) or None

    def for_loading(self, stdin: int = 0) -> LoadOptions:
        """Returns the options that loading needs. `stdin` is the descriptor that `-` reads."""
        return LoadOptions(self.format, self.max_size << 20, stdin, not self.no_cache, self.binary)

    def for_sources(self) -> SourceOptions:
        """Returns the options for finding source files: --source, --map and --binary."""
        return SourceOptions(self.folders, self.maps, self.binary)


def amount(text: str) -> float:
    """Parses an option's value as a finite, non-negative number, or raises a usage error."""
    with suppress(ValueError):
        if 0 <= (value := float(text)) < 1e18:
            return value
    raise click.BadParameter(f"{text!r} is not a non-negative number")


def _pattern(_: click.Context, __: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise click.BadParameter(f"not a regular expression: {error}") from error


def _maps(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    if not all("=" in text[1:] for text in texts):
        raise click.BadParameter("write it as OLD=NEW, a path prefix and its replacement")
    return tuple((old, new) for old, _, new in (text.partition("=") for text in texts))


def _time_range(
    _: click.Context, __: click.Parameter, text: str | None
) -> tuple[float | None, float | None]:
    if text is None:
        return None, None
    if not (match := _TIME_RANGE.fullmatch(text)):
        raise click.BadParameter("write it as START:END in seconds, such as 2.5:10, 30: or -10:")
    start, end = (float(seconds) if seconds else None for seconds in match.groups())
    if end is not None and start is not None and start < 0:
        raise click.BadParameter(
            "a negative START, as in -10:, selects the last seconds of the run, and takes no END"
        )
    if end is not None and end <= (start or 0):
        raise click.BadParameter("END must be after START")
    return start, end


class _Seconds(click.FloatRange):
    """A number of seconds in a range. It rejects NaN, which `click.FloatRange` lets through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isnan(seconds := super().convert(value, param, ctx)):
            self.fail("not a number", param, ctx)
        return seconds


def top_option(help_text: str) -> Callable[[_Command], _Command]:
    """Returns the --top option, with a command's own help text."""
    return click.option("--top", type=click.IntRange(0), metavar="N", help=help_text)


def _group(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


class _Input(click.Path):
    """A click type for an input path: a file, a folder, or `-` for standard input.

    If standard input is a terminal, `-` asks for a pasted report while the arguments are parsed.
    """

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in ("-", "/dev/stdin") and os.isatty(0) and ctx and not ctx.resilient_parsing:
            from ctview.cli.paste import take_paste

            take_paste()
            return "-"
        return super().convert(value, param, ctx)


INPUT = _Input(allow_dash=True, readable=False)
DURATION = _Seconds(0, 1e9, min_open=True)

# Each group decorates a command, which passes the values on to `Options`.
json_or_markdown = _group(
    click.option("--json", is_flag=True, help="Print JSON."),
    click.option("--markdown", is_flag=True, help="Print Markdown."),
)

printing = _group(
    json_or_markdown,
    click.option("--csv", is_flag=True, help="Print CSV."),
    click.option(
        "--view",
        "views",
        multiple=True,
        metavar="NAME",
        shell_complete=one_of(views),
        help="Show only this table, such as headers or functions. May be repeated.",
    ),
    click.option(
        "--own", is_flag=True, help="Hide library code, and add its cost to your own code."
    ),
    click.option("--fold-inlined", is_flag=True, help="Count inlined code as part of its caller."),
    click.option(
        "--hidden",
        is_flag=True,
        help="Include optimization remarks on compiler internals and system headers.",
    ),
    click.option("--metric", metavar="NAME", help="Sort by this metric, such as cpu or wall."),
    click.option(
        "--filter",
        "pattern",
        metavar="REGEX",
        callback=_pattern,
        help="Show only the rows whose name matches.",
    ),
    top_option("Rows per table; 0 for all. Text and Markdown print 20 by default."),
)

focusing = _group(
    click.option(
        "--during",
        metavar="START:END",
        callback=_time_range,
        help="Show only the costs in this time range of a program's run, in seconds. START or END "
        "may be empty; -10: means the last 10 seconds.",
    ),
    click.option(
        "--thread", "threads", multiple=True, metavar="NAME|TID", help="Only these threads."
    ),
    click.option(
        "--process", "processes", multiple=True, metavar="NAME|PID", help="Only these processes."
    ),
)

reading = _group(
    click.option(
        "--no-cache", is_flag=True, help="Neither read nor write ctview's cache of parsed inputs."
    ),
    click.option(
        "--format",
        metavar="NAME",
        shell_complete=one_of(formats),
        help="Read the input as this format, instead of detecting it.",
    ),
    click.option(
        "--max-size",
        type=click.IntRange(1),
        default=MAX_BYTES >> 20,
        metavar="MIB",
        show_default=True,
        help="Refuse files larger than this, after decompression.",
    ),
)

finding_sources = _group(
    click.option(
        "--source",
        "folders",
        multiple=True,
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Look for source files here.",
    ),
    click.option(
        "--map",
        "maps",
        multiple=True,
        metavar="OLD=NEW",
        callback=_maps,
        help="Replace the prefix OLD with NEW in the profile's source paths.",
    ),
    click.option(
        "--binary",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The profiled executable, for its debug information and to read its gmon.out.",
    ),
)

saving = _group(
    click.option(
        "-o",
        "--output",
        type=click.Path(path_type=Path),
        help="Save the profile to this file, to open later.",
    )
)

watching = _group(
    click.option(
        "--interval",
        type=_Seconds(0.05, 86_400),
        default=1.0,
        metavar="S",
        help="Seconds between samples of a process; 1 by default.",
    ),
    click.option("--duration", type=DURATION, metavar="S", help="Stop after this many seconds."),
    click.option(
        "--no-lines",
        is_flag=True,
        help="Read only fault, memory and CPU counters; do not sample source lines.",
    ),
    click.option("--pause", is_flag=True, help="Allow sampling by briefly stopping the process."),
)
