"""Writes a tuning plan for Meson: generated files, and lines for the user to add to targets."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctview.toolchain.compile import CLANG
from ctview.toolchain.languages import is_fortran
from ctview.tune.containers import grouped_by
from ctview.tune.generated_text import MARK, header_text, unity_text
from ctview.tune.plan import Plan
from ctview.tune.project import Project, Source
from ctview.tune.writers.handover import Handover, shell_path

_PCH_PRICE = (
    "Meson reads a precompiled header before the first line of every source of the target, "
    "including sources added later. If you later put a #define ahead of a source's includes, it "
    "has no effect on the precompiled headers, and you get no warning. Define such a macro in the "
    "target's compiler arguments instead."
)


def write(project: Project, plan: Plan, folder: str, cores: int) -> Handover:
    """Returns the generated files for a plan, and the lines that the user adds to `meson.build`."""
    writer = _Writer(project, plan, folder)
    handover = writer.handover
    targets = _own_targets(project)
    for sources in targets:
        writer.add_target(sources)
    own = [source for sources in targets for source in sources]
    if plan.link_options and own:
        writer.add_linker(own)

    planned = {*plan.pch, *plan.options, *plan.grouped}
    if left_out := sorted({source.target for source in planned.difference(own)}):
        handover.notes.append(
            "No meson.build lines are proposed for targets outside the main project, since a "
            f"subproject cannot use the main project's files: {', '.join(left_out)}."
        )
    if handover.lines:
        handover.files["meson.txt"] = "\n".join([f"# {MARK}.", *handover.lines, ""])
        handover.commands.append(f"meson compile -C {shell_path(project.folder)} -j {cores}")
        handover.notes.append(
            "The meson command below only builds, and does not apply the tuning. First add the "
            "lines below to meson.build, and merge them with any arguments of the same name. "
            "Then run your tests: ctview cannot verify the resulting link, or detect when a later "
            "edit makes those lines unsafe."
        )
    return handover


def _own_targets(project: Project) -> list[list[Source]]:
    """Returns the sources of each target that Meson lists for the main project."""
    try:
        listed = json.loads(Path(project.folder, "meson-info", "intro-targets.json").read_bytes())
    except (OSError, ValueError):
        return []
    by_object_folder: dict[str, list[Source]] = {}
    for target in listed:
        if not target.get("subproject"):
            for output in target["filename"]:
                by_object_folder[os.path.realpath(f"{output}.p")] = []
    for source in project.sources:
        object_folder = os.path.realpath(os.path.dirname(source.compile.output_path or ""))
        if object_folder in by_object_folder:
            by_object_folder[object_folder].append(source)
    return [sources for sources in by_object_folder.values() if sources]


class _Writer:
    """Collects the generated files, `meson.build` lines and notes for a tuning plan."""

    def __init__(self, project: Project, plan: Plan, folder: str) -> None:
        self.handover = Handover()
        self._project, self._plan, self._folder = project, plan, folder

    def add_target(self, sources: Sequence[Source]) -> None:
        """Adds the `meson.build` arguments that apply the plan to one target's sources."""
        lines = self._unity_lines(sources)
        for language, alike in grouped_by(sources, _language).items():
            lines += self._language_lines(language, alike)
        if lines:
            object_folder = os.path.dirname(sources[0].compile.output_path or "")
            output = os.path.relpath(object_folder.removesuffix(".p"), self._project.folder)
            heading = f"# Among the arguments of the target that makes {_quoted(output)}:"
            self.handover.lines += [heading, *lines]

    def add_linker(self, sources: Sequence[Source]) -> None:
        """Adds the `meson.build` lines that select the linker, if Meson finds that it works."""
        self.handover.lines.append("# After project():")
        options = _array(self._plan.link_options)
        for language in dict.fromkeys(map(_language, sources)):
            supported = f"{_compiler(language)}.get_supported_link_arguments({options})"
            line = f"add_project_link_arguments({supported}, language: '{language}')"
            self.handover.lines.append(line)

    def _unity_lines(self, sources: Sequence[Source]) -> list[str]:
        lines = []
        for group in self._plan.groups:
            if group[0] not in sources:
                continue
            folder = os.path.realpath(self._folder)
            text = unity_text(os.path.relpath(source.compile.path, folder) for source in group)
            lines.append(f"# in place of {', '.join(_quoted(source.name) for source in group)}")
            lines.append(f"{self._add_file('unity', _language(group[0]), text)},")
            self._note("In a unity file, `__FILE__` gives a different path to the same file.")
        return lines

    def _language_lines(self, language: str, sources: Sequence[Source]) -> list[str]:
        """Returns the `meson.build` lines that give a target a precompiled header and options.

        `sources` are all of the target's sources in one language.
        """
        lines, arguments = [], []
        headers = {self._plan.pch.get(source) for source in sources}
        if len(headers) > 1:
            self._note(
                f"{sources[0].target} gets no precompiled header: Meson would give it to sources "
                "that it was not verified for."
            )
        elif header := headers.pop():
            family = header.model.compile.family
            path = self._add_file("pch", "h", header_text(header.headers, family))
            is_verified = f"{_compiler(language)}.get_id() == {_quoted(family)}"
            lines.append(f"{language}_pch: {is_verified} ? {path} : [],")
            if family == CLANG:  # the trials use this option, and Meson does not add it
                option = "'-fpch-instantiate-templates'"
                arguments.append(f"{_compiler(language)}.get_supported_arguments({option})")
            self._note(_PCH_PRICE)

        common = self._plan.common_options(sources)
        arguments += map(_quoted, common)
        if arguments:
            lines.append(f"{language}_args: [{', '.join(arguments)}],")
        for source in sources:
            if own := self._plan.options.get(source, ())[len(common) :]:
                lines.append(
                    f"# move {_quoted(source.name)} to a library with "
                    f"{language}_args: {_array((*common, *own))}"
                )
        return lines

    def _add_file(self, kind: str, suffix: str, text: str) -> str:
        """Adds a file to the output folder, and returns Meson's expression for its path."""
        name = f"{kind}_{len(self.handover.files) + 1}.{suffix}"
        self.handover.files[name] = text
        relative = os.path.relpath(os.path.join(self._folder, name), self._project.root)
        return f"meson.project_source_root() / {_quoted(relative)}"

    def _note(self, text: str) -> None:
        if text not in self.handover.notes:
            self.handover.notes.append(text)


def _language(source: Source) -> str:
    """Returns Meson's name for a source's language. Assembly counts as C, as it does in Meson."""
    if is_fortran(source.compile.source):
        return "fortran"
    is_cxx = source.language == "c++" or "++" in os.path.basename(source.compile.program)
    return "cpp" if is_cxx else "c"


def _compiler(language: str) -> str:
    return f"meson.get_compiler('{language}')"


def _array(words: Iterable[str]) -> str:
    return f"[{', '.join(map(_quoted, words))}]"


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
