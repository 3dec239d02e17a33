"""Finds the command that the arguments name, runs it and sets the exit status."""

from __future__ import annotations

import os
import sys
import threading
from importlib import import_module
from typing import TYPE_CHECKING, cast

import click

from ctview.cli.exit_status import status_of
from ctview.cli.streams import guard_streams
from ctview.load.wrong_file_hints import WAYS_ONWARD
from ctview.model.bugs import note_bug, survived
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each is declared, under this name, in the module of this name in `commands`.
_COMMANDS = "attach bisect demo diff explain export growth open record report source tune why"
_GROUP_OPTIONS = ("-h", "--help", "--version")


def _command(name: str) -> click.Command:
    return cast(click.Command, getattr(import_module(f"ctview.cli.commands.{name}"), name))


class _Commands(click.Group):
    """Imports a command only when it is needed, and takes `ctview PATH` for `ctview open PATH`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        implied = (
            args[0] not in (*self.list_commands(ctx), *_GROUP_OPTIONS) if args else not os.isatty(0)
        )
        if implied and not (ctx.resilient_parsing and not args):
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS.split())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        files = click.Path().shell_complete(ctx, click.Argument(["path"]), incomplete)
        commands = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            options = _command("open").shell_complete(click.Context(_command("open")), incomplete)
            commands += [each for each in options if each.value != "--help"]
        return commands if commands and incomplete else files


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    subcommand_metavar="PATH... | COMMAND [ARGS]...",
    epilog="\n".join(["\b", *WAYS_ONWARD]),
)
@click.version_option(package_name="ctview", message="ctview %(version)s")
def cli() -> None:
    """See where compile time, run time and page faults go.

    Reads the time reports of GCC, Clang, LLVM, MSVC and nvcc, alone or in build logs; Clang's time
    traces, ClangBuildAnalyzer's text and .ninja_log; optimizer remarks of GCC, Clang and Intel;
    perf, pprof, gprof, callgrind, folded stacks, Mono, pidstat and GNU time. It also records builds
    and watches running processes.

    \b
    Examples:
      ctview record -- make -j8
      ctview report.txt
      ctview -    (then paste a report, and press Ctrl-D)
      g++ -O2 -ftime-report -c x.cpp 2>&1 | ctview
      ctview gprof.txt --source src
      ctview report build.log --view files --top 10
      ctview 4242
      ctview postgres
      ctview demo
    """


def main() -> None:
    """Runs the command line, and turns any failure into a message and an exit status."""
    threading.excepthook = lambda failed: note_bug(failed.exc_value)
    status = _run()
    bug_status = status_of(survived[0]) if survived else 0
    sys.exit(status or bug_status)


def _run() -> int | str | None:
    try:
        guard_streams()
        cli(prog_name="ctview", standalone_mode=False)
    except SystemExit as leaving:
        if leaving.code == 1 and os.environ.get("_CTVIEW_COMPLETE"):  # click's word for bad usage
            return status_of(CtviewError("set _CTVIEW_COMPLETE to bash_, zsh_ or fish_source"))
        return leaving.code
    except (Exception, KeyboardInterrupt) as error:
        return status_of(error)
    return 0
