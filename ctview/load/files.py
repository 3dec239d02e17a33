"""Loads files, folders and pipes into one profile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

from ctview.load.progress import Progress
from ctview.load.recognise import parser_named, read
from ctview.load.sources import Source, SourceList
from ctview.model.errors import CtviewError, NoReportError, ParseError
from ctview.model.profile import Profile
from ctview.parsers.input import MAX_BYTES, Input
from ctview.parsers.registry import registry


@dataclass(frozen=True)
class LoadOptions:
    format: str | None = None
    max_bytes: int = MAX_BYTES
    stdin: int = 0  # the descriptor that `-` stands for
    cache: bool = True


class NothingLoaded(CtviewError):
    """No input gave a profile. Each argument is one line for the user."""


def load(
    names: Sequence[str], options: LoadOptions | None = None, progress: Progress | None = None
) -> Profile:
    """A bad file among good ones becomes a warning."""
    options, progress = options or LoadOptions(), progress or Progress()
    if options.format:
        parser_named(options.format)
    with ExitStack() as cleanup:
        found = list(SourceList(options.stdin, options.max_bytes, progress, cleanup).expand(names))
        problems = [str(each) for each in found if isinstance(each, ParseError)]
        sources = [each for each in found if isinstance(each, Source)]
        profile = _combined(_read_all(sources, options, progress, problems))
    if profile is None:
        hint = "no reports in this folder; compile with -ftime-report and keep the build's output"
        raise NothingLoaded(*(problems or [f"{name}: {hint}" for name in names]))
    warnings = [*profile.warnings, *problems, *registry().warnings, *_partial_metrics(profile)]
    profile.warnings = list(dict.fromkeys(warnings))
    return profile


def _read_all(
    sources: list[Source], options: LoadOptions, progress: Progress, problems: list[str]
) -> Iterator[Profile]:
    whole, done = max(1, sum(source.size for source in sources)), 0
    for source in sources:

        def on_read(fraction: float, source: Source = source, done: int = done) -> None:
            progress.update(f"Reading {source.name}", (done + fraction * source.size) / whole)

        def opener(path: str = source.path) -> BinaryIO:
            return open(path, "rb")

        try:
            opened = Input(source.name, opener, max_bytes=options.max_bytes, on_read=on_read)
            for profile in read(opened, options.format, named=source.named):
                profile.inputs.append(source.name)
                yield profile
        except ParseError as error:
            if source.named or not isinstance(error, NoReportError):
                problems.append(str(error))
        done += source.size


def _combined(parts: Iterator[Profile]) -> Profile | None:
    first, second = next(parts, None), next(parts, None)
    if first is None or second is None:
        return first
    from ctview.model.merge import merge  # numpy is slow to import, and one report needs none

    return merge(chain((first, second), parts))


def _partial_metrics(profile: Profile) -> Iterator[str]:
    """Compilers differ in what they time, and their rows are added all the same."""
    units = [unit for unit in profile.units if unit.total and "compiler" in unit.facts]
    given = Counter(metric for unit in units for metric in unit.total)
    partial = [f"{metric} ({count})" for metric, count in given.items() if count < len(units)]
    if partial:
        yield f"not all {len(units)} reports give {', '.join(partial)}; sums leave out the rest"
