"""Finds the command that the arguments name, runs it and sets the exit status."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from importlib import import_module
from typing import TYPE_CHECKING, cast

import click

from ctview.cli.streams import ReaderGone, guard_streams
from ctview.cli.terminal import say
from ctview.load.files import NothingLoaded
from ctview.load.wrong_file_hints import WAYS_ONWARD, is_dead_end
from ctview.model.bugs import note_bug, survived
from ctview.model.display import printable
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each command is the function of that name in the module of that name in `commands`.
_COMMANDS = "attach bisect demo diff explain export growth open record report source tune why"
_GROUP_OPTIONS = ("-h", "--help", "--version")


def _command(name: str) -> click.Command:
    return cast(click.Command, getattr(import_module(f"ctview.cli.commands.{name}"), name))


class _Commands(click.Group):
    """The subcommands, each imported only when needed. `ctview PATH` means `ctview open PATH`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = (*self.list_commands(ctx), *_GROUP_OPTIONS)
        implied = args[0] not in names if args else not os.isatty(0)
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
            commands += [option for option in options if option.value != "--help"]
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
    bug_status = _report_error(survived[0]) if survived else 0
    sys.exit(status or bug_status)


def _run() -> int | str | None:
    try:
        guard_streams()
        cli(prog_name="ctview", standalone_mode=False)
    except SystemExit as leaving:
        # click's status for a bad value
        if leaving.code == 1 and os.environ.get("_CTVIEW_COMPLETE"):
            return _report_error(
                CtviewError("set _CTVIEW_COMPLETE to bash_source, zsh_source or fish_source")
            )
        return leaving.code
    except (Exception, KeyboardInterrupt) as error:
        return _report_error(error)
    return 0


def _report_error(error: BaseException) -> int:
    """Prints a message for an exception, and returns the exit status.

    The status is never 1, which is reserved for a failed check such as `diff --fail-above`.
    """
    if isinstance(error, click.Abort) and error.__cause__:
        error = error.__cause__  # click turns every EOFError into Abort
    if isinstance(error, ReaderGone):
        return 0
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return 130
    if isinstance(error, click.ClickException):
        error.show()
    elif isinstance(error, CtviewError):
        problems = error.args if isinstance(error, NothingLoaded) else [str(error)]
        for problem in problems:
            say(problem)
        if any(map(is_dead_end, problems)):
            click.echo("\n".join(f"  {way}" for way in WAYS_ONWARD), err=True)
    elif isinstance(error, MemoryError) or _is_mapping_failure(error):
        traceback.clear_frames(error.__traceback__)  # frees the frames' large local variables
        say("out of memory; open fewer or smaller inputs, or raise the limit (ulimit -d, -v)")
    elif isinstance(error, OSError) and error.filename:
        say(f"{error.filename}: {error.strerror}")
    elif isinstance(error, OSError):
        say(error.strerror or str(error))
    elif str(error) == "can't start new thread":
        say("cannot start a thread; raise the limit on memory or processes (ulimit -d, -v, -u)")
    else:
        for line in "".join(traceback.format_exception(error)).splitlines():
            click.echo(printable(line), err=True)  # it may quote the input
        say("this is a bug in ctview")
        return os.EX_SOFTWARE
    return 2


def _is_mapping_failure(error: BaseException) -> bool:
    return isinstance(error, ImportError) and "failed to map segment" in str(error)
