"""`ctview tune`."""

from __future__ import annotations

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctview.cli.options import Options, finite
from ctview.cli.printing import print_report
from ctview.model.errors import CtviewError
from ctview.tune.remedies import IDS

if TYPE_CHECKING:
    from ctview.tune.project import Project

_HAS_COMMAND = "ctview.tune.has_command"


class _TellsCommandFromPath(click.Command):
    """Click drops the `--`, without which `make` could be a folder."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_HAS_COMMAND] = "--" in args
        return super().parse_args(ctx, args)


def _ids(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    names = [name.strip() for text in texts for name in text.split(",")]
    if unknown := [name for name in names if name not in IDS]:
        raise click.BadParameter(f"there is no remedy '{unknown[0]}'; there are {', '.join(IDS)}")
    return names


@click.command(cls=_TellsCommandFromPath)
@click.argument(
    "words", nargs=-1, required=True, metavar="BUILD_DIR | -- COMMAND...", type=click.Path()
)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    default="ctview-tuned",
    metavar="DIR",
    help="Write the result here, and not in ./ctview-tuned.",
)
@click.option(
    "--only", multiple=True, callback=_ids, metavar="ID,...", help=f"Of: {', '.join(IDS)}."
)
@click.option(
    "--budget",
    type=click.FloatRange(0, 1e9, min_open=True),
    callback=finite,
    metavar="SECONDS",
    help="CPU time for the trials. By default four clean builds, or one if it is large.",
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 4096), metavar="N", help="Cores to use and plan for."
)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
def tune(
    words: tuple[str, ...],
    folder: Path,
    only: list[str],
    budget: float | None,
    jobs: int | None,
    **given: Any,
) -> None:
    """Try remedies on a build's own compiles, and write out those that work.

    The trials run in a scratch folder, and change nothing of yours. BUILD_DIR is a folder with a
    compile_commands.json, or that file. A COMMAND is run first, to see its compiles, so clean the
    build before. Remedies that cost debugging detail or run-time speed are measured, but chosen
    only if --only names them.

    \b
    Examples:
      ctview tune build/
      ctview tune -- make -j8
      ctview tune build/ --only unity,debug-info --budget 600
    """
    from ctview.cli.trial_table import run_search
    from ctview.tune.project import from_database
    from ctview.tune.report import tune_report
    from ctview.tune.writers.folder import check_folder, check_nameable, check_untuned, write_result

    options = Options(**given)
    check_folder(folder)
    if click.get_current_context().meta[_HAS_COMMAND] and not _is_one_path(words):
        project = _recorded(words)
    elif len(words) == 1:
        project = from_database(Path(words[0]))
    else:
        raise click.UsageError("name one build folder, or put -- before a command")
    check_untuned(project)
    check_nameable(project, folder)
    with run_search(project, only, budget, jobs) as (result, signal_number):
        handover = write_result(result, folder)
    print_report(tune_report(result, handover, folder), options)
    if signal_number:
        sys.exit(128 + signal_number)


def _is_one_path(words: tuple[str, ...]) -> bool:
    return len(words) == 1 and (words[0].endswith((".json", "/")) and os.path.exists(words[0]))


def _recorded(command: tuple[str, ...]) -> Project:
    from ctview.cli.commands.record import recorded_in_the_open
    from ctview.record.start import record
    from ctview.tune.project import from_recording

    start = partial(
        record, command, sample_lines=False, trace_clang=False, read_includes=False, log_jobs=True
    )
    with recorded_in_the_open(start, stdout=2) as recording:
        if recording.returncode:
            raise CtviewError(f"{recording.status}; tune needs a build that succeeds")
        project = from_recording(recording.jobs, command)
        if recording.has_missed_jobs:
            project.warnings.append("Some jobs may have ended unseen, and those are not tuned")
        return project
