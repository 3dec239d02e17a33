"""`ctview bisect`: finds the source files that make a test fail when they are optimized."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctview.cli.options import DURATION, Options, json_or_markdown
from ctview.cli.printing import print_report
from ctview.cli.terminal import say
from ctview.model.errors import CtviewError
from ctview.tui.signals import interrupt_once, signals_blocked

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
@click.option(
    "--build", required=True, metavar="COMMAND", help="Shell command that rebuilds everything."
)
@click.option("--test", required=True, metavar="COMMAND", help="Shell command that runs the test.")
@click.option(
    "--timeout",
    type=DURATION,
    metavar="S",
    help="Fail a test run that takes longer than this many seconds. By default, ten times the "
    "longest run that passed, plus a minute.",
)
@json_or_markdown
def bisect(
    good: tuple[str, ...],
    bad: tuple[str, ...],
    build: str,
    test: str,
    timeout: float | None,
    **given: Any,
) -> None:
    """Find the files that break when optimized, and flags that fix them.

    Give compiler flags with which the test passes, and flags with which it fails. They are
    appended to each compile command. The test must exit with 0 if it passes, and with 125 if it
    cannot tell. Each file and each fix is confirmed by repeated runs. The files that the search
    built are removed when it ends. After Ctrl-C, run the same command to resume.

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
            cleanup_note = _clean_up(session)
            if isinstance(error, CtviewError):  # the user will change the build or the test
                session.forget()
            if session.has_compiled:
                say(cleanup_note)
            if isinstance(error, KeyboardInterrupt):
                say(
                    f"interrupted after step {judge.progress.steps}; run the same command again "
                    "to resume"
                )
            raise
        cleanup_note = _clean_up(session)
        session.forget()
    print_report(bisect_report(result, request, cleanup_note), options)


def _clean_up(session: Session) -> str:
    """Removes the files that the search built, and returns a message about that for the user."""
    with signals_blocked():
        leftovers = session.clean_up()
    if leftovers:
        return (
            f"Clean your build folder before the next build: {leftovers[0]} was built with the "
            "flags that bisect tried, and ctview cannot remove it."
        )
    return (
        "The object files, libraries and programs that bisect built are removed, and archives "
        "that it changed are restored. Copies that the build command installed elsewhere are not "
        "removed."
    )
