"""`ctview bisect`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctview.cli.interrupts import held_back, interrupt_once
from ctview.cli.options import Options, finite
from ctview.cli.printing import print_report
from ctview.cli.terminal import say
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from ctview.bisect.session import Session


def _flags(_: click.Context, __: click.Parameter, text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.option("--good", required=True, callback=_flags, metavar="FLAGS", help="Flags that pass.")
@click.option("--bad", required=True, callback=_flags, metavar="FLAGS", help="Flags that fail.")
@click.option("--build", required=True, metavar="COMMAND", help="A shell line that builds all.")
@click.option("--test", required=True, metavar="COMMAND", help="A shell line that tests it.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e9, min_open=True),
    callback=finite,
    metavar="S",
    help="A longer test fails. By default a minute more than ten times the longest that passed.",
)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
def bisect(
    good: tuple[str, ...],
    bad: tuple[str, ...],
    build: str,
    test: str,
    timeout: float | None,
    **given: Any,
) -> None:
    """Find the files that break under optimization, and the options that cure them.

    The flags are appended to each compile. The test exits with 0 if it passes, and with 125 if it
    cannot tell. Repeated runs confirm each file and cure. What the search built is removed when it
    ends. After Ctrl-C, the same command resumes the search.

    \b
    Examples:
      ctview bisect --good=-O1 --bad=-O3 --build 'make clean && make -j8' --test ./check.sh
    """
    from tempfile import TemporaryDirectory

    from ctview.bisect import search
    from ctview.bisect.judge import Judge
    from ctview.bisect.report import bisect_report
    from ctview.bisect.session import Request, Session

    options, request = Options(**given), Request(good, bad, build, test, timeout)
    if good == bad:
        raise click.UsageError("--good and --bad are the same")
    interrupt_once()
    with TemporaryDirectory(prefix="ctview-") as scratch:
        session = Session(request, Path(scratch), say)
        judge = Judge(session)
        try:
            result = search.bisect(judge)
        except BaseException as error:
            objects = _clean_up(session)
            if isinstance(error, CtviewError):  # the next run will have another build or test
                session.forget()
            if session.has_compiled:
                say(objects)
            if isinstance(error, KeyboardInterrupt):
                say(f"interrupted after step {judge.progress.steps}; the same command resumes")
            raise
        objects = _clean_up(session)
        session.forget()
    print_report(bisect_report(result, request, objects), options)


def _clean_up(session: Session) -> str:
    """Removes what the search built, and returns a sentence that says so."""
    with held_back():
        left = session.clean_up()
    if left:
        return f"Clean before you build: {left[0]} has bisect's flags, and cannot be removed."
    return (
        "The objects, libraries and programs that bisect built are removed, and archives that it "
        "changed are restored. Your next build uses its own flags."
    )
