"""Writes a plan for GNU make, as a file to include at the end of the user's makefile.

The user's own rules and link lines stay. A small script stands before the compiler: it gives a
group's first object the unity file, and the group's other objects an empty source.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctview.experiment.redirect import writes_a_file
from ctview.toolchain.compile import CLANG, Compile
from ctview.toolchain.languages import is_fortran
from ctview.toolchain.quoting import for_make
from ctview.tune.generated_text import MARK, header_text, pch_options, unity_text
from ctview.tune.plan import Plan, Step, header_steps
from ctview.tune.project import Project, Source
from ctview.tune.writers.handover import Handover, shown

_VARIABLES = ("CC", "CXX", "FC")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SCRIPT = """# {mark}. Usage: sh {name} CASE COMPILER ARGUMENT...
here=${{0%/*}} case=$1 header= compiler=/
shift
case $case in
{cases}esac
# A command that makes no object of the source, such as one that lists its headers, stays as it is.
reads= compiles= names= seen=
for word; do
    case $word in
    -E | -M | -MM) exec env "$@" ;;
    -c) compiles=yes ;;
    -o*) names=yes ;;
    -M* | -Wp,-M* | -x*) ;;
    -*) seen="$seen $word" ;;
    *) [ "$word" -ef "$source" ] && reads=${{reads:-$word}} ;;
    esac
    [ "${{word##*/}}" = "$compiler" ] && seen=$compiler
done
[ "$reads" ] && [ "$compiles" ] || exec env "$@"
last=
for word; do
    shift
    case $last:$word in
    -o:* | -M[FTQ]:* | -include:* | *:-*) set -- "$@" "$word" ;;
    *.o | *.c | *.cc | *.cpp | *.cxx | *.C) ;; # $^ also holds the rest of the group
    *) [ "$word" -ef "$source" ] || set -- "$@" "$word" ;;
    esac
    last=$word
done
set -- "$@" "${{instead:-$reads}}"
[ "$names" ] || set -- "$@" -o "$object"
if [ "$header" ] && [ "$seen" != "$tuned_for" ]; then
    echo "$0: the flags have changed, so the precompiled header is not used" >&2
    header=
fi
compile "$@"
"""
_NOT_COMPARED = re.compile(r"-c$|-o|-M|-Wp,-M|-x|[^-]|$")  # as in the script
_GENERATED = re.compile(r"generated (?:automatically )?(?:by|from)", re.IGNORECASE)
_NOTHING = f"/* {MARK}. This object's code is in that of its group. */\ntypedef int nothing_here;\n"
_PHONY = "ctview-header"


def write(project: Project, plan: Plan, folder: str, cores: int) -> Handover:
    """Returns a makefile and a script for each folder in which make compiles."""
    handover = Handover()
    steps = [
        step
        for step in plan.steps(project.sources)
        if len(step.sources) > 1 or step.pch or step.options
    ]
    homes = list(dict.fromkeys(step.sources[0].compile.folder for step in steps))
    linked = [each.command for each in project.links if plan.link_options]
    homes += dict.fromkeys(each.folder for each in linked if each.folder not in homes)
    is_generated = False
    for number, home in enumerate(homes, 1):
        tag = f"-{number}" if number > 1 else ""
        writer = _Folder(handover.files, home, folder, tag)
        rules = list(writer.rules([s for s in steps if s.sources[0].compile.folder == home]))
        for link in (each for each in linked if each.folder == home):
            target, options = (
                for_make(os.path.relpath(link.output or "", home)),
                shlex.join(plan.link_options),
            )
            rules += (
                f"{target}: private override {each} := $({each}) {options}" for each in _VARIABLES
            )
        handover.files[f"ctview{tag}.mk"] = "\n".join([*writer.head(), *rules, ""])
        names = (*_named_makefiles(project.command), *_MAKEFILES)
        makefile = next(filter(os.path.isfile, (os.path.join(home, n) for n in names)), None)
        line = f"include {for_make(os.path.join(writer.here, f'ctview{tag}.mk'), is_rule=False)}"
        text = os.fsdecode(Path(makefile).read_bytes()) if makefile else ""
        if not makefile:
            handover.lines += [f"# at the end of the makefile that runs in {home}", line]
        elif _GENERATED.search(text[:500]) and os.path.basename(makefile) == "Makefile":
            is_generated, first = True, shown(os.path.join(home, _MAKEFILES[0]))
            both = shlex.join(["include Makefile", line])  # make reads this file in its place
            handover.commands.append(f"printf '%s\\n' {both} > {first}")
        elif line not in text.splitlines():
            handover.commands.append(f"printf '\\n%s\\n' {shlex.quote(line)} >> {shown(makefile)}")
        if re.search(r"^\t[@-]*(?:\S*/)?(?:g?cc|[gc]\+\+|clang)\S* .*-c\b", text, re.MULTILINE):
            handover.notes.append(
                f"{makefile} names its compiler in a recipe. Write $(CC) or $(CXX) there, and set "
                "that variable, or the remedies have no effect."
            )
    if homes:
        is_make = bool(project.command) and os.path.basename(project.command[0]).endswith("make")
        command = project.command if is_make else ["make", "-C", project.folder, f"-j{cores}"]
        if is_generated:  # -B would configure the project again
            handover.commands += [f"make -C {shown(project.folder)} clean", shlex.join(command)]
            handover.notes.append("To undo it, remove each new GNUmakefile and run make clean.")
        else:
            handover.commands.append(shlex.join([*command, *["-B"] * ("-B" not in command)]))
            handover.notes.append("To undo it, remove the include line and run make -B once more.")
    if plan.pch:
        handover.notes.append("After updating the compiler or a library, delete its .gch files.")
    return handover


def _named_makefiles(command: Sequence[str]) -> list[str]:
    """Returns the files that the command names with -f, the last one first."""
    found = re.findall(r"\0(?:-f\0?|--(?:make)?file[=\0])([^\0]+)", "\0".join(command))
    return found[::-1]


class _Folder:
    """Writes the files for the makefile that runs in `home`. All paths are relative to that."""

    def __init__(self, files: dict[str, str], home: str, folder: str, tag: str) -> None:
        self._files, self._tag, self._script = files, tag, f"compile{tag}.sh"
        self.here = os.path.relpath(os.path.realpath(folder), os.path.realpath(home))
        self._back = os.path.relpath(os.path.realpath(home), os.path.realpath(folder))
        self._cases: list[str] = []

    def head(self) -> list[str]:
        """Writes the script, and returns the makefile's first lines."""
        cases = "".join(f"{n}) {each} ;;\n" for n, each in enumerate(self._cases))
        self._files[self._script] = _SCRIPT.format(mark=MARK, name=self._script, cases=cases)
        script = shlex.quote(os.path.join(".", self.here, self._script))
        return [
            f"# {MARK}. Include it at the end of your makefile.",
            "CTVIEW_COMPILE := sh " + script.replace("$", "$$").replace("#", "\\#"),
        ]

    def rules(self, steps: list[Step]) -> Iterator[str]:
        """Yields the makefile's rules, and writes the sources that they use."""
        headers = {}
        for number, step in enumerate(header_steps(steps), 1):
            assert step.pch
            model, name = step.pch.model, f"pch{self._tag}_{number}.h"
            self._files[name] = header_text(step.pch.headers, model.compile.family)
            built = f'"$here"/{name}.gch'
            given = model.compile.without(writes_a_file).plus(*step.options)
            words = [given.program, *(word for each in given.options for word in each.words)]
            words += ["-fpch-instantiate-templates"] * (given.family == CLANG)
            making = f'{shlex.join(words)} -x {model.language}-header "$here"/{name} -o {built}'
            case = self._case(f'[ {built} -nt "$here"/{name} ] || {making}; exit')
            headers[step.pch, step.options] = f"{_PHONY}-{number}", pch_options(given.family, built)
            yield f"\n.PHONY: {_PHONY}-{number}\n{_PHONY}-{number}:\n\t@$(CTVIEW_COMPILE) {case}"
        for number, step in enumerate(steps, 1):
            first, *others = step.sources
            rule, using = headers[step.pch, step.options] if step.pch else ("", [])
            options, unity = list(map(shlex.quote, step.options)), ""
            if others:
                suffix = "c" if first.language == "c" else "cpp"
                unity, nothing = f"unity{self._tag}_{number}.{suffix}", f"nothing.{suffix}"
                paths = (os.path.join(self._back, each.compile.source) for each in step.sources)
                self._files |= {unity: unity_text(paths), nothing: _NOTHING}
                options.append(f'-fmacro-prefix-map="$here"/{shlex.quote(self._back)}/=')
            yield ""
            yield from self._through_script(first, unity, options, using)
            for each in others:
                yield from self._through_script(each, nothing, [], [])
            # Make knows when each member is out of date, so the group follows their objects.
            needs = [_target(each.compile) for each in others] + ([f"| {rule}"] if rule else [])
            yield from [f"{_target(first.compile)}: {' '.join(needs)}"] if needs else ()

    def _through_script(
        self, source: Source, instead: str, options: list[str], using: list[str]
    ) -> Iterator[str]:
        """`using` are the options for a precompiled header, which only suits the same flags."""
        path = os.path.join(self._back, source.compile.source)
        spelt = shlex.quote(path) if os.path.isabs(path) else f'"$here"/{shlex.quote(path)}'
        body = f"source={spelt} object={shlex.quote(source.compile.output or '')}"
        body += f" instead={instead and '$here/' + instead}"
        if using:
            compiler = os.path.basename(source.compile.program)
            words = (word for each in source.compile.options for word in each.words)
            flags = " ".join([compiler, *(w for w in words if not _NOT_COMPARED.match(w))])
            body += f" header=yes compiler={shlex.quote(compiler)} tuned_for={shlex.quote(flags)}"
            options = [f"${{header:+{' '.join(using)}}}", *options]
        case = self._case(f'{body}; compile() {{ exec env "$@" {" ".join(options)}; }}')
        for each in ("FC",) if is_fortran(source.compile.source) else _VARIABLES[:2]:
            value = f"$(CTVIEW_COMPILE) {case} $({each})"
            yield f"{_target(source.compile)}: private override {each} := {value}"

    def _case(self, body: str) -> int:
        self._cases.append(body)
        return len(self._cases) - 1


def _target(compile_: Compile) -> str:
    return for_make(compile_.output or "")
