"""Checks, with `make -n`, whether the rules of `ctview.mk` would work in the user's makefile.

A recipe is accepted only if it runs $(CC) or $(CXX) once, with its flags in plain variables. No
error message quotes a flag's value, which may be a secret.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ctview.experiment.redirect import environment_for, writes_a_file
from ctview.toolchain.command import INPUT, Argument, read_arguments
from ctview.toolchain.compile import Compile
from ctview.toolchain.programs import programs_named
from ctview.toolchain.shell import program_of
from ctview.toolchain.write_limit import limit_writes_to
from ctview.tune.project import Project, Source, cache_behind, cache_named_in
from ctview.tune.writers.make_rules import (
    CHECKSUM_FUNCTIONS,
    ObjectRule,
    VerifiedBuild,
    VerifiedObject,
    references,
)

DEFAULT_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TIMEOUT_SECONDS = 120
_PREREQUISITE, _MARKER, _ANSWER = "ctview-prerequisite", "ctview-marker-", "ctview-answer"
_PLAIN_NAME = re.compile(r"[\w./+@-]+")
_ASSIGNMENT = re.compile(r"\w[\w.-]*[:+?]*=")
_REFERENCE = re.compile(r"(?<!\$)\$[({]([A-Za-z_][\w.-]*)[)}]")
# A shell variable, or one of make's automatic variables, as in `$@`, `$(@D)` and `$(@:.o=.d)`.
_NO_SETTING = re.compile(r"\$\$|\$[@<*]|\$[({][@<*][DF]?(?::[\w.%/=-]+)?[)}]")
_END_OF_COMMAND = re.compile(r"&&|[;|>]")
_ECHO = re.compile(r"[\s@-]*echo [^;&|]*")
_PRIVATE_VARIABLE = re.compile(r"^# [\w' ]+ private\b.*\n[^=\n]*(?:[^+\n]=|\+= *\S)", re.MULTILINE)


class UnsupportedMakefile(Exception):
    """The makefile cannot give some sources a precompiled header. The message gives the reason."""


def is_make_command(command: Sequence[str]) -> bool:
    """Returns whether the recorded build command runs make directly."""
    return bool(command) and os.path.basename(command[0]).endswith("make")


def makefile_in(project: Project, folder: str) -> str | None:
    """Returns the path of the makefile that make reads in a folder, or None if there is none."""
    named = re.findall(r"\0(?:-f\0?|--(?:make)?file[=\0])([^\0]+)", "\0".join(project.command))
    for name in (*reversed(named), *DEFAULT_MAKEFILES):
        if os.path.isfile(path := os.path.join(folder, name)):
            return path
    return None


def probe(project: Project, sources: Sequence[Source]) -> VerifiedBuild:
    """Returns the make variables that hold the sources' compiler and flags, with checksums.

    The sources must share a folder and their flags. Raises UnsupportedMakefile if ctview.mk could
    not safely add a precompiled header to their recipes.
    """
    for source in sources:
        if not source.has_own_rule or not source.compile.output:
            raise UnsupportedMakefile(
                f"no make rule names the object file of {source.name}, as happens with libtool"
            )
        if any(option.option.startswith("-Wp,-M") for option in source.compile.options):
            raise UnsupportedMakefile(
                "the flags generate dependencies with -Wp,-M, which tune does not support"
            )
    make = _DryRun(project, sources)
    recipes = _read_recipes(make, sources)
    values = _read_values(make, recipes)

    rules, commands = [], set()
    for source, (rule, recipe) in zip(sources, recipes.items(), strict=True):
        own_values = values[rule.target]
        variables = _compile_variables(rule, recipe, own_values)
        command_variables = [variables[0]]
        command_variables += [name for name in variables[1:] if _holds_flags(own_values[name])]
        command = " ".join(own_values[name] for name in command_variables)
        _check_command(command, source.compile, rule.target)
        # With `CXX = $(CC)` both markers are there, and the last is that of the outer variable.
        compiler_variable = re.findall(rf"{_MARKER}(\w+)", command)[-1]
        commands.add((compiler_variable, tuple(command_variables)))
        rules.append(rule._replace(variables=variables))
    if len(commands) > 1:
        raise UnsupportedMakefile(
            "the recipes of these object files use different variables for the compiler or its "
            "flags"
        )
    return _read_checksums(make, rules, sources[0].compile, *commands.pop())


class _DryRun:
    """Runs `make -n` on some object files, with extra makefile lines read after the user's."""

    def __init__(self, project: Project, sources: Sequence[Source]) -> None:
        self.folder = sources[0].compile.folder
        self.targets = [(source.compile.output or "").removeprefix("./") for source in sources]
        _check_names(self.targets)
        makefile = makefile_in(project, self.folder)
        if not makefile:
            raise UnsupportedMakefile(f"there is no makefile in {self.folder}")
        program, assignments = "make", []
        if is_make_command(project.command):
            program = project.command[0]
            assignments = [word for word in project.command[1:] if _ASSIGNMENT.match(word)]
        self._command = [program, "-n", "-f", os.path.relpath(makefile, self.folder), *assignments]

    def run(self, lines: Iterable[str], *options: str) -> str:
        """Returns the output of `make -n` with the given lines added to the makefile.

        Even a dry run can execute commands, so writes outside a scratch folder are blocked.
        """
        with (
            tempfile.TemporaryDirectory(prefix="ctview-") as scratch,
            ThreadPoolExecutor(1, initializer=limit_writes_to, initargs=(scratch,)) as limited,
        ):
            addition = Path(scratch, "probe.mk")
            addition.write_bytes(os.fsencode("\n".join([*lines, ""])))
            running = limited.submit(
                subprocess.run,
                [*self._command, "-f", str(addition), *options, "--", *self.targets],
                cwd=self.folder,
                env=environment_for(os.environ, scratch),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
            try:
                finished = running.result()
            except (OSError, subprocess.TimeoutExpired) as error:
                raise UnsupportedMakefile("make -n did not start, or did not finish") from error
        if finished.returncode:
            raise UnsupportedMakefile(f"make -n {self.targets[0]} fails in {self.folder}")
        return os.fsdecode(finished.stdout)

    def expand(
        self, expressions: Mapping[str, Mapping[str, str]], lines: Iterable[str] = ()
    ) -> dict[str, dict[str, str]]:
        """Runs `make -n` to expand expressions, using each target's target-specific variables.

        Takes {target: {key: expression}}, and returns {target: {key: value}}. The caller chooses
        the keys to label the expressions. `lines` are extra lines to add to the makefile.
        """
        added = [CHECKSUM_FUNCTIONS, *lines]
        for number, (target, questions) in enumerate(expressions.items()):
            recipe = "".join(
                f"$(info {_ANSWER} {target} {key} {expression})"
                for key, expression in questions.items()
            )
            asking = f"ctview-ask-{number}"
            added += [f".PHONY: {asking}", f"{target}: | {asking}", f"{asking}: ; {recipe}"]
        answers: dict[str, dict[str, str]] = {target: {} for target in expressions}
        for target, key, value in re.findall(rf"(?m)^{_ANSWER} (\S+) (\S+) (.*)$", self.run(added)):
            answers[target][key] = value
        for target, questions in expressions.items():
            if answers[target].keys() != questions.keys():
                raise UnsupportedMakefile(f"make -n did not print the variables for {target}")
        return answers


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _PLAIN_NAME.fullmatch(name):
            raise UnsupportedMakefile(f"the name {name!r} has characters that are special to make")


def _read_recipes(make: _DryRun, sources: Sequence[Source]) -> dict[ObjectRule, list[str]]:
    """Returns each object file's make rule, with its unexpanded recipe lines, from `make -p`."""
    normal, order_only = f"{_PREREQUISITE}-1", f"{_PREREQUISITE}-2"
    lines = [f".PHONY: {normal} {order_only}", f"{' '.join(make.targets)}: {normal} | {order_only}"]
    commands, _, database = make.run(lines, "-p").rpartition("# Make data base, printed on")
    if _PREREQUISITE in commands:
        raise UnsupportedMakefile(
            "a recipe uses all its prerequisites, as with $^, so tune cannot add one for the "
            "precompiled header"
        )
    if _PRIVATE_VARIABLE.search(re.sub(r"(?m)^.*ctview.*\n", "\n", database)):
        raise UnsupportedMakefile("the makefile sets private variables, which tune cannot check")
    entries = {}
    for entry in database.split("\n\n"):
        automatic = dict(re.findall(r"(?m)^# ([@<*]) := (.*)$", entry))
        recipe = re.search(r"(?s)\n#  (?:recipe|commands) to execute[^\n]*\n(.*)", entry)
        if recipe and "@" in automatic:
            rule = ObjectRule(automatic["@"], automatic.get("<", ""), automatic.get("*", ""))
            entries[rule.target] = rule, recipe[1].replace("\\\n", " ").splitlines()

    recipes = {}
    for target, source in zip(make.targets, sources, strict=True):
        if target not in entries:
            raise UnsupportedMakefile(f"the makefile has no rule of its own for {target}")
        rule, recipe_lines = entries[target]
        if os.path.normpath(os.path.join(make.folder, rule.source)) != source.compile.path:
            raise UnsupportedMakefile(f"{source.name} is not the first prerequisite of {target}")
        _check_names([rule.source, rule.stem or rule.source])
        recipes[rule] = recipe_lines
    return recipes


def _read_values(
    make: _DryRun, recipes: Mapping[ObjectRule, list[str]]
) -> dict[str, dict[str, str]]:
    """Returns {object file: {variable: value}} for the make variables that each recipe uses.

    A marker word is appended to CC and CXX, to show which variable holds the compiler.
    """
    expressions = {}
    for rule, recipe in recipes.items():
        names = _REFERENCE.findall("\n".join(recipe))
        expressions[rule.target] = {name: rule.in_context(f"$({name})") for name in names}
    targets = " ".join(make.targets)
    markers = [f"{targets}: override {name} += {_MARKER}{name}" for name in ("CC", "CXX")]
    return make.expand(expressions, markers)


def _compile_variables(
    rule: ObjectRule, recipe: list[str], values: Mapping[str, str]
) -> tuple[str, ...]:
    """Returns the names of the make variables in a recipe's compile command.

    The variable that holds the compiler comes first.
    """
    commands = []
    for line in recipe:
        for command in _END_OF_COMMAND.split(line) if not _ECHO.fullmatch(line) else ():
            for reference in _REFERENCE.finditer(command):
                if _MARKER in values[reference[1]]:
                    commands.append(command[reference.start() :])
    if len(commands) != 1:
        raise UnsupportedMakefile(
            f"the recipe for {rule.target} does not run $(CC) or $(CXX) exactly once"
        )
    if "$" in _REFERENCE.sub("", _NO_SETTING.sub("", commands[0])):
        raise UnsupportedMakefile(
            f"the recipe for {rule.target} computes arguments instead of using plain variables"
        )
    return tuple(_REFERENCE.findall(commands[0]))


def _words(text: str) -> list[str]:
    try:
        return [word for word in shlex.split(text) if not word.startswith(_MARKER)]
    except ValueError as error:
        raise UnsupportedMakefile("a variable in the recipe has an unmatched quote") from error


def _flags(arguments: Iterable[Argument]) -> list[Argument]:
    """Returns the compiler options that affect a precompiled header: all but inputs and outputs."""
    return [
        argument
        for argument in arguments
        if argument.option not in (INPUT, "-c", "-o") and not writes_a_file(argument)
    ]


def _holds_flags(value: str) -> bool:
    return bool(_flags(read_arguments(_words(value))))


def _check_command(command: str, recorded: Compile, target: str) -> None:
    """Raises UnsupportedMakefile unless `command` has exactly the build's compiler and flags."""
    words = _words(command)
    name, rest = program_of(words)
    arguments = list(read_arguments(rest))
    names_a_file = any(argument.option in (INPUT, "-o") for argument in arguments)
    if not name or names_a_file or not _is_recorded_compiler(words[-len(rest) - 1], recorded):
        raise UnsupportedMakefile(
            f"the make variables for {target} do not give a plain command for the build's compiler"
        )
    if _flags(arguments) != _flags(recorded.options):
        raise UnsupportedMakefile(
            f"the make variables for {target} do not give the recorded flags; some flags may be "
            "written in the recipe, or come from another target or a parent make"
        )


def _is_recorded_compiler(program: str, recorded: Compile) -> bool:
    if os.path.basename(program) == os.path.basename(recorded.program):
        return True
    ours = next(programs_named(program, recorded.folder, os.environ), None)
    theirs = next(programs_named(recorded.program, recorded.folder, os.environ), None)
    return bool(ours and theirs and os.path.samefile(ours, theirs))


def _read_checksums(
    make: _DryRun,
    rules: Sequence[ObjectRule],
    recorded: Compile,
    compiler_variable: str,
    command_variables: Sequence[str],
) -> VerifiedBuild:
    """Returns checksums of the compiler version, flags, recipes and sources that `rules` use.

    This runs `make` to compute the checksums. ctview.mk calls the same make functions to check them
    in every build.
    """
    expressions = {}
    for rule in rules:
        expressions[rule.target] = {
            "flags": f"$(shell $(call ctview.flags,{rule.settings(rule.variables)}))",
            "source": f"$(shell $(call ctview.source,{rule.source}))",
        }
    expressions[rules[0].target] |= {
        "command": references(command_variables),
        "command_flags": f"$(shell $(call ctview.flags,{rules[0].settings(command_variables)}))",
        "version": f"$(shell $(call ctview.compiler,$({compiler_variable})))",
        "recipes": "$(shell $(ctview.recipes))",
    }
    answers = make.expand(expressions)
    shared = answers[rules[0].target]
    # The header's rule has other automatic variables, and must still get the same flags.
    _check_command(shared["command"], recorded, rules[0].target)
    program = _words(shared.pop("command"))[0]
    objects = []
    for rule in rules:
        checksums = answers[rule.target]
        if not all(checksum.isdigit() for checksum in checksums.values()):
            raise UnsupportedMakefile("the makefile's shell could not compute a checksum")
        objects.append(VerifiedObject(rule, checksums["flags"], checksums["source"]))
    return VerifiedBuild(
        compiler_variable,
        command_variables,
        shared["command_flags"],
        shared["version"],
        shared["recipes"],
        objects,
        cache_named_in(program) or cache_behind(program),
    )
