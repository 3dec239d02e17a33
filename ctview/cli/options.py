"""Declares the options that several commands share, and holds their values."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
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
    """The values of the shared options. One that a command lacks keeps its default."""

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
        """Whether a format was asked for, which rules out the screen."""
        return self.json or self.csv or self.markdown or self.html

    @property
    def focus(self) -> Focus:
        """The seconds, threads and processes that were asked for."""
        return Focus(*self.during, self.threads, self.processes)

    @property
    def row_limit(self) -> int | None:
        """The rows to print of each table, or None for all."""
        default = 0 if self.json or self.csv else _ROWS_ON_A_PAGE if self.html else _ROWS_FOR_PEOPLE
        return (default if self.top is None else self.top) or None

    def for_loading(self, stdin: int = 0) -> LoadOptions:
        """Returns the options that loading needs. `stdin` is the descriptor that `-` reads."""
        return LoadOptions(self.format, self.max_size << 20, stdin, not self.no_cache, self.binary)

    def for_sources(self) -> SourceOptions:
        """Returns the options that finding source files needs."""
        return SourceOptions(self.folders, self.maps, self.binary)


def amount(text: str) -> float:
    """Returns the number in an option's value, which must be finite and not negative."""
    with suppress(ValueError):
        if 0 <= (value := float(text)) < 1e18:
            return value
    raise click.BadParameter(f"{text!r} is not a number from 0 up")


def _pattern(_: click.Context, __: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise click.BadParameter(f"not a regular expression: {error}") from error


def _maps(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    if not all("=" in text[1:] for text in texts):
        raise click.BadParameter("write it as OLD=NEW")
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
        raise click.BadParameter("a negative START means the last seconds, and takes no END")
    if end is not None and end <= (start or 0):
        raise click.BadParameter("END must be after START")
    return start, end


def finite(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    """Refuses NaN, which passes every range."""
    if value != value:
        raise click.BadParameter("not a number")
    return value


def _group(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


class _Input(click.Path):
    """A file, a folder or `-`. On a terminal, `-` asks for a paste before the screen opens."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in ("-", "/dev/stdin") and os.isatty(0) and ctx and not ctx.resilient_parsing:
            from ctview.cli.paste import take_paste

            take_paste()
            return "-"
        return super().convert(value, param, ctx)


INPUT = _Input(allow_dash=True, readable=False)

# Each group decorates a command, which passes the values on to `Options`.
printing = _group(
    click.option("--json", is_flag=True, help="Print JSON."),
    click.option("--csv", is_flag=True, help="Print CSV."),
    click.option("--markdown", is_flag=True, help="Print Markdown."),
    click.option(
        "--view",
        "views",
        multiple=True,
        metavar="NAME",
        shell_complete=one_of(views),
        help="Only this table.",
    ),
    click.option("--own", is_flag=True, help="Hide library code; charge it to your own."),
    click.option("--fold-inlined", is_flag=True, help="Charge inlined calls to their function."),
    click.option("--hidden", is_flag=True, help="Also remarks on bookkeeping and system headers."),
    click.option("--metric", metavar="NAME", help="Rank by this metric."),
    click.option(
        "--filter", "pattern", metavar="REGEX", callback=_pattern, help="Only matching rows."
    ),
    click.option(
        "--top",
        type=click.IntRange(0),
        metavar="N",
        help="Rows per table; 0 for all. Text and Markdown print 20 by default.",
    ),
)

focusing = _group(
    click.option(
        "--during",
        metavar="START:END",
        callback=_time_range,
        help="Only these seconds of a program. Either may be empty; -10: is the last 10.",
    ),
    click.option(
        "--thread", "threads", multiple=True, metavar="NAME|TID", help="Only these threads."
    ),
    click.option(
        "--process", "processes", multiple=True, metavar="NAME|PID", help="Only these processes."
    ),
)

reading = _group(
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option(
        "--format",
        metavar="NAME",
        shell_complete=one_of(formats),
        help="Read as this format, without detection.",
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
        help="Read paths that start with OLD as starting with NEW.",
    ),
    click.option(
        "--binary",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The program: for its debug information, and to read its gmon.out.",
    ),
)

saving = _group(
    click.option(
        "-o", "--output", type=click.Path(path_type=Path), help="Save the profile, to open later."
    )
)

watching = _group(
    click.option(
        "--interval",
        type=click.FloatRange(0.05, 86_400),
        callback=finite,
        default=1.0,
        metavar="S",
        help="Seconds between samples of a process; 1 by default.",
    ),
    click.option(
        "--duration",
        type=click.FloatRange(0, 1e9, min_open=True),
        callback=finite,
        metavar="S",
        help="Stop watching after so many seconds.",
    ),
    click.option("--no-lines", is_flag=True, help="Read counters only; sample no source lines."),
    click.option("--pause", is_flag=True, help="Allow sampling by briefly stopping the process."),
)
