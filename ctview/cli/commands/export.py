"""`ctview export`: writes a profile as a web page, or in another viewer's format."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctview.cli.loading import load_profile, refuse_to_replace
from ctview.cli.narrowing import narrowed
from ctview.cli.options import INPUT, Options, finding_sources, focusing, reading, top_option
from ctview.cli.printing import write_text
from ctview.cli.streams import ReaderGone
from ctview.cli.terminal import say, warn
from ctview.model.costs import is_peak
from ctview.model.display import counted, quantity
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import write_atomically
from ctview.output.selection import Selection
from ctview.source.lookup.finder import SourceFinder

if TYPE_CHECKING:
    from ctview.output.exports.frames import Frames

_ROUNDING = 1.01  # warn if the rows add up to more than this multiple of the report's total


@click.command()
@click.argument("paths", nargs=-1, required=True, type=INPUT)
@click.option(
    "--to",
    required=True,
    type=click.Choice(["html", "speedscope", "chrome", "folded", "pprof"]),
    help="The format to write. Use chrome for Perfetto.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, allow_dash=True),
    help="Write to this file instead of standard output.",
)
@click.option("--metric", metavar="NAME", help="Export this metric.")
@click.option(
    "--hidden", is_flag=True, help="HTML: include remarks on compiler internals and system headers."
)
@click.option("--no-source", is_flag=True, help="HTML: leave out all source code.")
@top_option("HTML: rows per table; 500 by default, 0 for all.")
@focusing
@reading
@finding_sources
def export(
    paths: tuple[str, ...], to: str, output: Path | None, no_source: bool, **given: Any
) -> None:
    """Write a profile as a web page, or for another viewer.

    The other viewers are speedscope, Perfetto, pprof and flamegraph.pl.

    \b
    Examples:
      ctview export ctview.ctv --to html -o build.html
      ctview export build/ --to speedscope -o build.speedscope.json
      ctview export ctview.ctv --to chrome -o trace.json
      ctview export ctview.ctv --to pprof -o profile.pb.gz
      ctview export perf.txt --to folded | flamegraph.pl > flame.svg
    """
    output = None if output == Path("-") else output
    options = Options(output=output, html=to == "html", **given)
    if not options.html and (options.top is not None or options.hidden):
        raise click.UsageError("--top and --hidden are only for --to html")
    if output:
        refuse_to_replace(paths, output)
    elif to == "pprof" and sys.stdout.isatty():
        raise click.UsageError("pprof's format is binary; name a file with -o, or use a pipe")
    profile = narrowed(load_profile(paths, options), options)
    metric = options.metric or profile.metric or ""
    if to == "pprof":
        _write_pprof(profile, metric, output)
        return
    pieces = _batches(
        _page(profile, metric, options, no_source) if options.html else _stacks(profile, metric, to)
    )
    if output:
        write_atomically(output, (piece.encode() for piece in pieces))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):  # readers expect UTF-8, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8")
        write_text(pieces)


def _page(profile: Profile, metric: str, options: Options, no_source: bool) -> Iterator[str]:
    """Returns the lines of the HTML page, and tells the user which source files it quotes."""
    from ctview.analysis.annotate.hot_lines import HotLines, hot_lines
    from ctview.analysis.findings import findings
    from ctview.output.html.links import linked_entries
    from ctview.output.html.profile import profile_page

    finder = SourceFinder(replace(options.for_sources(), is_confined=True), profile.inputs)
    selection = Selection(metric, top=options.row_limit, hidden_remarks=options.hidden)
    found = findings(profile, finder)
    hot = HotLines() if no_source else hot_lines(profile, metric, finder, linked_entries(found))
    for warning in profile.warnings:
        warn(warning)
    if hot.withheld:
        say(hot.withheld)
    if hot.excerpts:
        say("the page contains this source code (--no-source leaves it out):")
    for description in hot.contents():
        say(f"  {description}")
    return (line + "\n" for line in profile_page(profile, selection, found, hot, finder))


def _stacks(profile: Profile, metric: str, to: str) -> Iterable[str]:
    from ctview.output.exports.frames import Frames

    frames = Frames(profile, metric)
    _check_exportable(frames, to)
    pieces: Iterable[str] = import_module(f"ctview.output.exports.{to}").write(frames)
    return pieces


def _write_pprof(profile: Profile, metric: str, output: Path | None) -> None:
    from ctview.output.exports import pprof
    from ctview.output.exports.frames import Frames

    frames = Frames(profile, metric, with_lines=True)
    _check_exportable(frames, "pprof")
    content = pprof.write(frames)
    if output:
        write_atomically(output, content)
    else:
        with suppress(ReaderGone):
            sys.stdout.buffer.writelines(content)
            sys.stdout.buffer.flush()


def _check_exportable(frames: Frames, to: str) -> None:
    """Raises an error if the profile cannot be exported in the format named `to`.

    Otherwise it prints warnings, such as that the exported costs exceed the input's stated total.
    """
    profile, metric = frames.profile, frames.metric
    if is_peak(metric):
        raise CtviewError(
            f"{metric} is a peak value, which cannot be summed; choose another --metric"
        )
    if not frames.trees and not (to == "chrome" and profile.timelines):
        hint = (
            "; --to chrome can still export its fault, memory and CPU samples"
            if profile.timelines
            else ""
        )
        cause = f"no cost in {metric}" if metric else "no costs"
        raise CtviewError(f"nothing to export: this profile has {cause}{hint}")
    for warning in [*_viewer_warnings(frames, to), *profile.warnings]:
        warn(warning)
    if (whole := profile.total.get(metric)) and frames.total > whole * _ROUNDING:
        rows, stated = quantity(frames.total, frames.unit), quantity(whole, frames.unit)
        say(
            f"warning: the exported costs add up to {rows}, which is more than the total of "
            f"{stated} that the input report states"
        )


def _viewer_warnings(frames: Frames, to: str) -> Iterator[str]:
    from ctview.output.exports.chrome import DEEPEST, LARGEST, real_length

    if to == "chrome":
        costs = [
            (tree.own.sum() + tree.rest, real_length(frames, tree.unit)) for tree in frames.trees
        ]
        if any(cost >= LARGEST for cost, _ in costs):
            raise CtviewError(
                f"{frames.metric} is too large for a Chrome trace; use --to speedscope"
            )
        if count := sum(0 < length * _ROUNDING < cost for cost, length in costs):
            units = counted(count, "compile or run", "compiles or runs")
            yield (
                f"in {units}, {frames.metric} exceeds the elapsed time, so those costs "
                "shrink to fit the elapsed time in the exported trace"
            )
        if any((tree.depths >= DEEPEST).any() for tree in frames.trees):
            yield (
                f"stacks are cut at {DEEPEST} frames for Perfetto; the cost of deeper frames is "
                "counted in the last frame that is kept"
            )
    if to == "folded" and frames.unit != "seconds":  # times become whole microseconds
        has_fractions = any((tree.own % 1).any() or tree.rest % 1 for tree in frames.trees)
        if has_fractions:
            yield (
                "some costs are not whole numbers, and speedscope skips such lines in folded "
                "stacks; for that viewer, use --to speedscope"
            )


def _batches(pieces: Iterable[str]) -> Iterator[str]:
    """Joins short strings into strings of about 64 KiB, so that few writes are needed."""
    batch, length = [], 0
    for piece in pieces:
        batch.append(piece)
        if (length := length + len(piece)) >= 1 << 16:
            yield "".join(batch)
            batch, length = [], 0
    yield "".join(batch)
