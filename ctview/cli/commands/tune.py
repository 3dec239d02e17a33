"""`ctview tune`: tries changes that may speed up a build or a program, and reports the result."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ctview.cli.options import DURATION, Options, json_or_markdown
from ctview.cli.printing import print_report
from ctview.model.display import first_few
from ctview.model.errors import CtviewError
from ctview.output.json_report import SCHEMA
from ctview.tune.remedies import IDS, PROGRAM_IDS, REBUILDING

if TYPE_CHECKING:
    from ctview.tune.project import Project

_HAS_COMMAND = "ctview.tune.has_command"


class _RemembersDoubleDash(click.Command):
    """A click command that notes whether its arguments had `--`, which click then removes.

    This distinguishes `ctview tune -- make` (a build command) from `ctview tune make` (a folder).
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_HAS_COMMAND] = "--" in args
        return super().parse_args(ctx, args)


def _ids(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


def _check_ids(names: list[str], valid: tuple[str, ...]) -> None:
    if unknown := [name for name in names if name not in valid]:
        message = f"there is no remedy '{unknown[0]}'; choose from {', '.join(valid)}"
        raise click.BadParameter(message, param_hint="'--only'")


@click.command(cls=_RemembersDoubleDash)
@click.argument(
    "words", nargs=-1, metavar="BUILD_DIR | -- COMMAND... | --run COMMAND", type=click.Path()
)
@click.option("--run", metavar="COMMAND", help="Speed up the program that this shell command runs.")
@click.option(
    "--build",
    metavar="COMMAND",
    help="With --run, a shell command that rebuilds the whole program.",
)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    default="ctview-tuned",
    metavar="DIR",
    help="Write the result to DIR instead of ./ctview-tuned.",
)
@click.option(
    "--only",
    multiple=True,
    callback=_ids,
    metavar="ID,...",
    help=f"Try only these remedies. For a build: {', '.join(IDS)}. "
    f"With --run: {', '.join(PROGRAM_IDS)}.",
)
@click.option(
    "--budget",
    type=DURATION,
    metavar="SECONDS",
    help="CPU time to spend on trial builds. The default is the CPU time of four clean builds, or "
    "of one for a large project. With --run, the limit is on elapsed time, and the default is ten "
    "minutes, or up to an hour for a slow program.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Number of cores to use, and to optimize the build for.",
)
@click.option(
    "--test",
    metavar="COMMAND",
    help="Shell command that tests each trial build. With --run, it checks each run's result.",
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Do not change these source files or build targets. Later runs of tune remember this.",
)
@click.option(
    "--check",
    is_flag=True,
    help="Check that the result of an earlier tune is still valid for the current sources.",
)
@json_or_markdown
def tune(
    words: tuple[str, ...],
    run: str | None,
    build: str | None,
    folder: Path,
    only: list[str],
    budget: float | None,
    jobs: int | None,
    test: str | None,
    exclude: tuple[str, ...],
    check: bool,
    **given: Any,
) -> None:
    """Try ways to speed up a build or program, and report what works.

    Each way, such as a precompiled header or a unity build, is called a remedy. The trials run in
    a temporary folder, and do not change your files. BUILD_DIR is a folder with a
    compile_commands.json, or that file. A build COMMAND is run once to record its compile
    commands, so clean the build first. Remedies that reduce debug information or run-time speed
    are measured, but are used only if --only names them.

    With --run, the command runs many times, with different environment variables. With --build,
    the program is also rebuilt in place with different flags, and finally with its own flags.

    \b
    Examples:
      ctview tune build/
      ctview tune -- make -j8
      ctview tune build/ --only unity,debug-info --budget 600
      ctview tune build/ --test 'ctest -j8'
      ctview tune build/ --check
      ctview tune --run './solver input.dat' --build 'make clean && make -j8'
    """
    options = Options(**given)
    if run is not None:
        _refuse_options_for_builds()
        _check_ids(only, PROGRAM_IDS)
        if not build and (rebuilding := [name for name in only if name in REBUILDING]):
            raise click.UsageError(f"the remedy {rebuilding[0]} needs --build")
        sys.exit(_tune_program(run, build, test, only, budget, options))
    if build is not None:
        raise click.UsageError("--build needs --run; to tune a build, put -- before its command")
    if not words:
        raise click.UsageError("name a build folder, a command after --, or a program with --run")
    _check_ids(only, IDS)

    from ctview.cli.trial_table import run_trials
    from ctview.tune.project import CMAKE, from_database
    from ctview.tune.report import tune_report
    from ctview.tune.search import Search
    from ctview.tune.writers import folder as output

    if check:
        if len(words) > 1 or not os.path.exists(words[0]):
            raise click.UsageError("--check takes one CMake build folder, and no command")
        sys.exit(_recheck(from_database(Path(words[0])), folder, jobs, options))
    output.check_folder(folder)
    if click.get_current_context().meta[_HAS_COMMAND] and not _is_one_path(words):
        project = _project_from_command(words)
    elif len(words) == 1:
        project = from_database(Path(words[0]))
    else:
        raise click.UsageError("name one build folder, or put -- before a command")
    if test and project.tool != CMAKE:
        raise CtviewError(
            "--test needs a CMake build. For other build systems, tune does not build the "
            "complete project, so there is nothing to test"
        )
    output.check_untuned(project)
    output.check_path_characters(project, folder)
    excluded = output.excluded_patterns(folder, exclude)
    with run_trials(
        project, budget, jobs, lambda trials: Search(trials, only, excluded, test, folder).run()
    ) as (result, signal_number):
        handover = output.output_of(result, folder, excluded)
    report = tune_report(result, handover, folder)
    output.write_result(handover, {"schema": SCHEMA, **report.fields()}, folder)
    print_report(report, options)
    if signal_number:
        sys.exit(128 + signal_number)


def _refuse_options_for_builds() -> None:
    context = click.get_current_context()
    if context.params["words"]:
        raise click.UsageError("--run takes one shell command; put quotes around it")
    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if is_given and parameter.name in ("folder", "jobs", "exclude", "check"):
            raise click.UsageError(f"{parameter.opts[-1]} is for builds, and not for --run")


def _tune_program(
    command: str,
    build: str | None,
    test: str | None,
    only: list[str],
    budget: float | None,
    options: Options,
) -> int:
    from tempfile import TemporaryDirectory

    from ctview.cli.terminal import ProgressLine, say
    from ctview.tui.signals import interrupt_once, signals_blocked
    from ctview.tune.program.bench import Bench, Request
    from ctview.tune.program.report import program_report
    from ctview.tune.program.search import Search
    from ctview.tune.program.setting import PLAIN

    if sys.platform != "linux":
        raise CtviewError("tune --run needs Linux")
    notice = "The command will run many times, so it must be safe to repeat."
    if build:
        notice += (
            " The program is rebuilt in place with different flags, and finally with its own flags."
        )
    say(f"{notice} Ctrl-C stops.")
    progress, received = ProgressLine(), interrupt_once()
    with TemporaryDirectory(prefix="ctview-") as scratch:
        bench = Bench(Request(command, build, test, only, budget), Path(scratch), progress.show)
        search = Search(bench)
        try:
            with suppress(KeyboardInterrupt):
                search.run()
        finally:
            if bench.builds:
                with signals_blocked():
                    bench.builds.remove_trials()
                interrupt_once()
                bench.builds.rebuild_as_user(progress.show)
            progress.show("")
        if not received:
            with suppress(KeyboardInterrupt):
                bench.finish()
            progress.show("")
    warnings = [*bench.builds.warnings] if bench.builds else []
    if new_files := bench.files_from_trials():
        warnings.append(f"These files appeared during the trials: {first_few(new_files, 5)}")
    if bench.plain_runs and bench.plain_runs[0].status:
        warnings.append(
            f"Even without any tuning, the command exits with status {bench.plain_runs[0].status}"
        )
    if received and bench.count:
        source = "a trial" if bench.last_run != PLAIN else "a run that was cut short"
        warnings.append(
            f"Tuning was interrupted, so files that the command writes may be from {source}"
        )
    if search.remedies:
        print_report(program_report(search, warnings), options)
    return 128 + received[0] if received else 0


def _recheck(project: Project, folder: Path, jobs: int | None, options: Options) -> int:
    from ctview.cli.trial_table import run_trials
    from ctview.output.report import Bullets, Note, Report, Section
    from ctview.tune.recheck import recheck

    with run_trials(project, None, jobs, partial(recheck, folder=folder)) as (result, _):
        sections: list[Section] = [Bullets(result.faults)] if result.faults else []
    if result.edited:
        sections.append(
            Note(
                "These files were edited after tuning, so each is now compiled on its own, outside "
                f"its unity build group: {', '.join(result.edited)}."
            )
        )
    fields = {"holds": not result.faults, **asdict(result)}
    print_report(Report([result.sentence], sections, lambda: fields), options)
    return 1 if result.faults else 0


def _is_one_path(words: tuple[str, ...]) -> bool:
    return len(words) == 1 and (words[0].endswith((".json", "/")) and os.path.exists(words[0]))


def _project_from_command(command: tuple[str, ...]) -> Project:
    from ctview.cli.commands.record import record_without_screen
    from ctview.record.start import record
    from ctview.tune.project import from_recording

    start = partial(
        record, command, sample_lines=False, trace_clang=False, read_includes=False, log_jobs=True
    )
    with record_without_screen(start, stdout=2) as recording:
        if recording.returncode:
            raise CtviewError(f"{recording.status}; tune needs a build that succeeds")
        project = from_recording(recording.jobs, command)
        if recording.has_missed_jobs:
            project.warnings.append(
                "ctview may have missed some compiles while it recorded the build; those are not "
                "tuned"
            )
        return project
