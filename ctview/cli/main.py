"""The command line."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import ctview
from ctview.cli import shell_completion as completing
from ctview.cli.commands import report as viewing
from ctview.cli.exit_status import status_of
from ctview.cli.options import Options, finding_sources, printing, reading, saving, watching
from ctview.cli.streams import guard_streams
from ctview.load.inputs import STDIN
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SAMPLES = Path(ctview.__file__).parent / "samples"
# Commands that live in modules of their own, which are imported only when needed.
_ELSEWHERE = {
    "diff": "commands.diff",
    "growth": "commands.diff",
    "source": "commands.source",
    "export": "commands.export",
    "record": "commands.record",
}
_GROUP_OPTIONS = ("-h", "--help", "--version")


class _OpensByDefault(click.Group):
    """`ctview report.txt` means `ctview open report.txt`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        implied = (
            args[0] not in (*self.list_commands(ctx), *_GROUP_OPTIONS) if args else not os.isatty(0)
        )
        if implied and not (ctx.resilient_parsing and not args):
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_ELSEWHERE])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _ELSEWHERE:
            return cast(
                click.Command,
                getattr(import_module(f"ctview.cli.{_ELSEWHERE[cmd_name]}"), cmd_name),
            )
        return super().get_command(ctx, cmd_name)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        files = click.Path().shell_complete(ctx, click.Argument(["path"]), incomplete)
        commands = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            opening = click.Context(open_)
            commands += [
                e for e in open_.shell_complete(opening, incomplete) if e.value != "--help"
            ]
        return commands if commands and incomplete else files


@click.group(
    cls=_OpensByDefault,
    context_settings={"help_option_names": ["-h", "--help"]},
    subcommand_metavar="PATH... | COMMAND [ARGS]...",
)
@click.version_option(package_name="ctview", message="ctview %(version)s")
def cli() -> None:
    """See where compile time, run time and page faults go.

    Reads the time reports of GCC, Clang and LLVM, alone or in build logs; Clang's time traces and
    .ninja_log; optimizer remarks of GCC, Clang and Intel; perf, gprof, callgrind, folded stacks,
    Mono and pidstat. It also records builds and watches running processes.

    \b
    Examples:
      ctview record -- make -j8
      ctview report.txt
      g++ -O2 -ftime-report -c x.cpp 2>&1 | ctview
      ctview gprof.txt --source src
      ctview report build.log --view files --top 10
      ctview 4242
      ctview demo
    """


_paths = click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False))


def _or_stdin(paths: tuple[str, ...]) -> tuple[str, ...]:
    if not paths and os.isatty(0):
        raise click.UsageError("name a file or folder, or pipe a report in")
    return paths or (STDIN,)


@cli.command("open")
@_paths
@printing
@reading
@finding_sources
@saving
@watching
def open_(paths: tuple[str, ...], **options: Any) -> None:
    """Browse files, folders, a pipe or a PID. This is the default command.

    \b
    Examples:
      ctview build/
      ctview perf.txt remarks.txt --source src
      ctview 4242
    """
    if (
        len(paths) == 1
        and paths[0].isascii()
        and paths[0].isdecimal()
        and not os.path.lexists(paths[0])
    ):
        _watch(paths[0], Options(**options))
    else:
        viewing.view(_or_stdin(paths), Options(**options))


@cli.command()
@_paths
@printing
@reading
@finding_sources
@saving
def report(paths: tuple[str, ...], **options: Any) -> None:
    """Print the tables as text, JSON, CSV or Markdown.

    \b
    Examples:
      ctview report build/ --view headers --top 10
      ctview report build.log --json -o before.ctv
    """
    viewing.report(_or_stdin(paths), Options(**options))


# Unknown options pass as words, since -O2 is a name here.
@cli.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="PATH...|NAME", nargs=-1, type=click.Path(readable=False))
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option(
    "--top", type=click.IntRange(0), metavar="N", help="Rows per table in a profile's JSON."
)
@reading
def explain(words: tuple[str, ...], **options: Any) -> None:
    """Print a profile's findings, or say what a pass, phase or -O level is.

    \b
    Examples:
      ctview explain report.txt
      ctview explain "tree PTA"
      ctview explain -O2
    """
    from ctview.cli.commands import explain as explaining

    if not words and os.isatty(0):
        raise click.UsageError('name a report, a pass such as "tree PTA", or a level such as -O2')
    explaining.explain(words or (STDIN,), Options(**options))


@cli.command()
@click.argument("process", metavar="[PID|NAME]", required=False)
@watching
@saving
@printing
@finding_sources
def attach(process: str | None, **options: Any) -> None:
    """Watch the page faults of a running process and its descendants.

    With no PID or name, choose from a list.

    \b
    Examples:
      ctview attach 4242
      ctview attach make --duration 5 --json
    """
    _watch(process, Options(**options))


def _watch(process: str | None, options: Options) -> None:
    from ctview.cli.commands.attach import watch

    watch(process, options)


def _samples() -> dict[str, Path]:
    return {path.name: path for path in sorted(_SAMPLES.iterdir()) if path.is_dir()}


@cli.command()
@click.argument("name", default="gprof", shell_complete=completing.one_of(_samples))
@printing
def demo(name: str, **options: Any) -> None:
    """Open a sample that comes with ctview.

    \b
    Examples:
      ctview demo
      ctview demo clang-build
    """
    samples = _samples()
    if name not in samples:
        raise CtviewError(f"there is no sample {name}; the samples are {', '.join(samples)}")
    viewing.view([str(samples[name])], Options(**options))


def main() -> None:
    try:
        guard_streams()
        cli(prog_name="ctview", standalone_mode=False)
    except SystemExit as leaving:
        if leaving.code == 1 and os.environ.get("_CTVIEW_COMPLETE"):  # click's word for bad usage
            sys.exit(status_of(CtviewError("set _CTVIEW_COMPLETE to bash_, zsh_ or fish_source")))
        raise
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(status_of(error))
