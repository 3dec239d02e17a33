"""Gives the shell its completions for values. The names are imported only when it asks."""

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
    """Returns a completer that offers what `names` returns."""
    return lambda _, __, typed: sorted({name for name in names() if name.startswith(typed)})


def views() -> list[str]:
    """Returns the names that --view takes."""
    from ctview.analysis.tables.views import CHAINS, FINDINGS, JOBS, REMARKS, STYLES, TIMELINES

    return [*STYLES, REMARKS, TIMELINES, JOBS, CHAINS, FINDINGS]


def formats() -> list[str]:
    """Returns the names that --format takes."""
    from ctview.parsers.registry import registry

    return [parser.name for parser in registry().parsers]


def command_line(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """Completes a command to run: first a program on the PATH, and then files."""
    from click.shell_completion import CompletionItem

    if ctx.params.get(param.name or "") or "/" in typed or typed.startswith((".", "~")):
        return click.Path().shell_complete(ctx, param, typed)
    programs: set[str] = set()
    for folder in os.get_exec_path():
        with suppress(OSError), os.scandir(folder) as entries:
            named = (each for each in entries if each.name.startswith(typed))
            programs.update(e.name for e in named if os.access(e, os.X_OK) and e.is_file())
    return [CompletionItem(name) for name in sorted(programs)]
