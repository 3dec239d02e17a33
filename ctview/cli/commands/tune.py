"""`ctview tune`."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctview.cli.options import Options, finite
from ctview.cli.printing import print_report
from ctview.model.errors import CtviewError
from ctview.output.json_report import SCHEMA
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
@click.option("--test", metavar="COMMAND", help="Also run this shell line in the scratch builds.")
@click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Leave these sources or targets alone, also in later runs.",
)
@click.option("--check", is_flag=True, help="Verify an earlier result against today's sources.")
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
def tune(
    words: tuple[str, ...],
    folder: Path,
    only: list[str],
    budget: float | None,
    jobs: int | None,
    test: str | None,
    exclude: tuple[str, ...],
    check: bool,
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
      ctview tune build/ --test 'ctest -j8'
      ctview tune build/ --check
    """
    from ctview.cli.trial_table import run_trials
    from ctview.tune.project import CMAKE, from_database
    from ctview.tune.report import tune_report
    from ctview.tune.search import Search
    from ctview.tune.writers import folder as output

    options = Options(**given)
    if check:
        if len(words) > 1 or not os.path.exists(words[0]):
            raise click.UsageError("--check takes one CMake build folder, and no command")
        sys.exit(_check(from_database(Path(words[0])), folder, jobs, options))
    output.check_folder(folder)
    if click.get_current_context().meta[_HAS_COMMAND] and not _is_one_path(words):
        project = _recorded(words)
    elif len(words) == 1:
        project = from_database(Path(words[0]))
    else:
        raise click.UsageError("name one build folder, or put -- before a command")
    if test and project.tool != CMAKE:
        raise CtviewError("--test needs a CMake build, because only that is built in scratch")
    output.check_untuned(project)
    output.check_nameable(project, folder)
    excluded = output.excluded_patterns(folder, exclude)
    with run_trials(
        project, budget, jobs, lambda trials: Search(trials, only, excluded, test, folder).run()
    ) as (result, signal_number):
        handover = output.handover_of(result, folder, excluded)
    report = tune_report(result, handover, folder)
    output.write_result(handover, {"schema": SCHEMA, **report.fields()}, folder)
    print_report(report, options)
    if signal_number:
        sys.exit(128 + signal_number)


def _check(project: Project, folder: Path, jobs: int | None, options: Options) -> int:
    from ctview.cli.trial_table import run_trials
    from ctview.output.report import Bullets, Note, Report, Section
    from ctview.tune.recheck import recheck

    with run_trials(project, None, jobs, partial(recheck, folder=folder)) as (found, _):
        sections: list[Section] = [Bullets(found.faults)] if found.faults else []
    if found.edited:
        sections.append(Note(f"Edited, and so compiled alone: {', '.join(found.edited)}."))
    fields = {"holds": not found.faults, **asdict(found)}
    print_report(Report([found.sentence], sections, lambda: fields), options)
    return 1 if found.faults else 0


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
