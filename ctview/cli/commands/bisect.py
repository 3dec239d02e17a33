"""`ctview bisect`."""

from __future__ import annotations

import shlex
import signal
from pathlib import Path
from typing import Any

import click

from ctview.cli.options import Options, finite
from ctview.cli.printing import print_report
from ctview.cli.terminal import say
from ctview.model.errors import CtviewError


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
    cannot tell. After Ctrl-C, the same command goes on where it stopped.

    \b
    Examples:
      ctview bisect --good=-O1 --bad=-O3 --build 'make clean && make -j8' --test ./check.sh
    """
    from tempfile import TemporaryDirectory

    from ctview.bisect import search
    from ctview.bisect.report import bisect_report
    from ctview.bisect.session import Request, Session

    options, request = Options(**given), Request(good, bad, build, test, timeout)
    if good == bad:
        raise click.UsageError("--good and --bad are the same")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with TemporaryDirectory(prefix="ctview-") as scratch:
        session = Session(request, Path(scratch), say)
        try:
            result = search.bisect(session)
        except BaseException as error:
            if isinstance(error, CtviewError):  # the next run will have another build or test
                session.forget()
            if session.compiled:
                say("the objects are left with flags that ctview added: clean before you build")
            if isinstance(error, KeyboardInterrupt):
                say(f"interrupted after step {session.steps}; the same command goes on from there")
            raise
        session.forget()
    print_report(bisect_report(result, request), options)
