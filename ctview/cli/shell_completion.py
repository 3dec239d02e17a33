"""Provides shell completion of option values. The value lists are imported only on demand."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def one_of(
    names: Callable[[], Iterable[str]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Returns a click completion callback that offers the matching results of `names()`."""
    return lambda _, __, typed: sorted({name for name in names() if name.startswith(typed)})


def views() -> list[str]:
    """Returns the names that --view takes."""
    from ctview.analysis.tables.views import (
        CHAINS,
        FINDINGS,
        JOBS,
        REMARKS,
        STYLES,
        SUMMARY,
        TIMELINES,
    )

    return [SUMMARY, *STYLES, REMARKS, TIMELINES, JOBS, CHAINS, FINDINGS]


def formats() -> list[str]:
    """Returns the names that --format takes."""
    from ctview.parsers.registry import registry

    return [parser.name for parser in registry().parsers]


def command_line(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """Returns shell completions for the COMMAND of `ctview record`.

    Its first word completes to a program on the PATH, and later words to file names.
    """
    from click.shell_completion import CompletionItem

    if ctx.params.get(param.name or "") or "/" in typed or typed.startswith((".", "~")):
        return click.Path().shell_complete(ctx, param, typed)
    programs: set[str] = set()
    for folder in os.get_exec_path():
        with suppress(OSError), os.scandir(folder) as entries:
            named = (entry for entry in entries if entry.name.startswith(typed))
            programs.update(
                entry.name for entry in named if os.access(entry, os.X_OK) and entry.is_file()
            )
    return [CompletionItem(name) for name in sorted(programs)]
