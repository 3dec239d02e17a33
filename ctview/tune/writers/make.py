"""Writes a tuning plan for GNU make.

Only a precompiled header is applied automatically, through a file that the user's makefile
includes. Unity files, compiler options and the linker are proposed as lines to add by hand.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ctview.toolchain.languages import is_fortran
from ctview.toolchain.quoting import for_make
from ctview.tune.containers import grouped_by
from ctview.tune.generated_text import unity_text
from ctview.tune.plan import Group, Plan, PrecompiledHeader
from ctview.tune.project import Project, Source
from ctview.tune.writers.handover import Handover, shell_path
from ctview.tune.writers.make_probe import (
    DEFAULT_MAKEFILES,
    UnsupportedMakefile,
    is_make_command,
    makefile_in,
    probe,
)
from ctview.tune.writers.make_rules import BUILT_FOLDER, VerifiedBuild, makefile_text

_GENERATED = re.compile(r"generated (?:automatically )?(?:by|from)", re.IGNORECASE)


def precompile_obstacle(project: Project, sources: Sequence[Source]) -> str | None:
    """Returns why the makefile cannot give these sources a precompiled header, or None if it can.

    The sources must all have the same flags.
    """
    try:
        probe(project, sources)
    except UnsupportedMakefile as reason:
        return str(reason)
    return None


def cache_in_makefile(project: Project, sources: Sequence[Source]) -> str:
    """Returns the compiler cache, if any, that make runs for these sources."""
    with suppress(UnsupportedMakefile):
        return probe(project, sources).compiler_cache
    return ""


def write(project: Project, plan: Plan, folder: str, cores: int) -> Handover:
    """Returns the files, commands and proposed makefile lines that apply a plan with make."""
    handover = Handover()
    _apply_headers(handover, project, plan, folder, cores)
    for number, group in enumerate(plan.groups, 1):
        _propose_group(handover, group, number, folder)
    _propose_options(handover, plan)
    _propose_linker(handover, project, plan)
    if handover.lines:
        handover.notes.append(
            "Add the makefile lines below by hand, and then run your tests: ctview cannot verify "
            "the resulting link, or detect when a later edit makes those lines unsafe."
        )
        if handover.commands:
            handover.notes.append(
                "A unity file, or a source with added options, does not use the precompiled "
                "header, so together they save less than the sum of their savings."
            )
    if plan.borrowed:
        _propose_no_static_library(handover, project)
    return handover


def _apply_headers(
    handover: Handover, project: Project, plan: Plan, folder: str, cores: int
) -> None:
    users = grouped_by(plan.pch, plan.pch.__getitem__)
    by_folder: dict[str, list[tuple[PrecompiledHeader, VerifiedBuild]]] = {}
    for header, sources in users.items():
        try:
            build = probe(project, sources)
        except UnsupportedMakefile as reason:
            handover.notes.append(f"{header.model.target} gets no precompiled header: {reason}.")
            continue
        by_folder.setdefault(sources[0].compile.folder, []).append((header, build))
    if not by_folder:
        return

    for number, (make_folder, headers) in enumerate(by_folder.items(), 1):
        name = "ctview.mk" if number == 1 else f"ctview-{number}.mk"
        handover.files[name] = makefile_text(headers)
        makefile = makefile_in(project, make_folder)
        assert makefile
        _include(handover, makefile, _relative(os.path.join(folder, name), make_folder))
    if not project.command:
        handover.commands.append(f"make -C {shell_path(project.folder)} -j{cores}")
    elif is_make_command(project.command) and "=" not in "".join(project.command):
        handover.commands.append(shlex.join(project.command))
    else:  # the recorded command may hold a secret
        handover.notes.append("After running the commands below, build as usual.")
    handover.notes.append(
        f"The precompiled header is built in {BUILT_FOLDER}, which git ignores. To undo it, remove "
        f"the include line, make a clean build, and delete {BUILT_FOLDER}."
    )
    handover.notes.append(
        "Run ctview tune again if you make one of your headers define a macro that configures a "
        "library, such as NDEBUG: make cannot detect that the precompiled header lacks it."
    )


def _include(handover: Handover, makefile: str, included: str) -> None:
    """Adds to the user's instructions a shell command that makes `makefile` include a file.

    Nothing is added if the makefile already includes that file.
    """
    line = f"-include {for_make(included, is_rule=False)}"
    text = os.fsdecode(Path(makefile).read_bytes())
    if {line, line.removeprefix("-")} & set(text.splitlines()):
        return
    if _GENERATED.search(text[:500]) and os.path.basename(makefile) == "Makefile":
        # Make prefers this file to the generated one, which would lose an added line.
        preferred = shell_path(os.path.join(os.path.dirname(makefile), DEFAULT_MAKEFILES[0]))
        lines = shlex.join(["include Makefile", line])
        handover.commands.append(f"printf '%s\\n' {lines} > {preferred}")
    else:
        handover.commands.append(f"printf '\\n%s\\n' {shlex.quote(line)} >> {shell_path(makefile)}")


def _propose_group(handover: Handover, group: Group, number: int, folder: str) -> None:
    """Adds a unity file to tune's output, with instructions for using it in the makefile.

    The file's name ends in `.inc`, so that a makefile wildcard such as `*.cpp` cannot match it. The
    user gives it a source suffix when copying it.
    """
    first = group[0].compile
    name = f"unity_{number}.inc"
    beside = os.path.dirname(first.path)
    handover.files[name] = unity_text(_relative(source.compile.path, beside) for source in group)
    copy = os.path.join(beside, f"unity_{number}{Path(first.source).suffix}")
    output = Path(first.output or "unity.o").with_stem(f"unity_{number}")
    members = " ".join(for_make(source.compile.source) for source in group)
    handover.lines += [
        _comment(f"Create a unity file: cp {shell_path(f'{folder}/{name}')} {shell_path(copy)}"),
        _comment(f"In {_makefile_of(first.folder)}, build {output} in place of {_objects(group)},"),
        "# with the same flags and the same dependencies on headers, and add:",
        f"{for_make(str(output))}: {members}",
    ]


def _propose_options(handover: Handover, plan: Plan) -> None:
    users: dict[tuple[str, str, tuple[str, ...]], list[Source]] = {}
    for source, options in plan.options.items():
        if options:
            key = source.compile.folder, _flags_variable(source), options
            users.setdefault(key, []).append(source)
    for (make_folder, variable, options), sources in users.items():
        handover.lines += [
            _comment(f"At the end of {_makefile_of(make_folder)}, if recipes use $({variable}):"),
            f"{_objects(sources)}: override {variable} += {_option_text(options)}",
        ]


def _propose_linker(handover: Handover, project: Project, plan: Plan) -> None:
    if not plan.link_options:
        return
    outputs: dict[str, list[str]] = {}
    for link in project.links:
        if link.command.output:
            output = for_make(os.path.relpath(link.command.output, link.command.folder))
            outputs.setdefault(link.command.folder, []).append(output)
    for make_folder, targets in outputs.items():
        handover.lines += [
            _comment(f"At the end of {_makefile_of(make_folder)}, if links use $(LDFLAGS):"),
            f"{' '.join(targets)}: override LDFLAGS += {_option_text(plan.link_options)}",
        ]


def _propose_no_static_library(handover: Handover, project: Project) -> None:
    """Adds to the user's instructions the command that reruns configure with `--disable-static`.

    The command reads configure's other arguments from config.status when it runs. They are not
    written out, since one may be a secret.
    """
    folders = Path(project.folder), *Path(project.folder).parents
    status = next(filter(Path.is_file, (folder / "config.status" for folder in folders)), None)
    named = status and re.search(r"^srcdir='(.*)'$", os.fsdecode(status.read_bytes()), re.MULTILINE)
    handover.lines.append("# If nothing needs static libraries, configure with --disable-static:")
    if status and named:
        configure = shlex.quote(shlex.quote(f"{named[1]}/configure"))
        handover.lines.append(
            f"(cd {shell_path(str(status.parent))} && make clean && "
            f'eval {configure} "$(./config.status --config)" --disable-static)'
        )


def _flags_variable(source: Source) -> str:
    if is_fortran(source.compile.source):
        return "FFLAGS"
    return "CFLAGS" if source.compile.source.endswith(".c") else "CXXFLAGS"


def _objects(sources: Sequence[Source]) -> str:
    return " ".join(for_make(source.compile.output or "") for source in sources)


def _option_text(options: Sequence[str]) -> str:
    return shlex.join(options).replace("$", "$$").replace("#", "\\#")


def _makefile_of(folder: str) -> str:
    return "the makefile" if shell_path(folder) == "." else f"the makefile in {shell_path(folder)}"


def _comment(text: str) -> str:
    return "# " + text.replace("\n", "\\n")


def _relative(path: str, folder: str) -> str:
    return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
