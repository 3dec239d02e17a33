"""Writes a plan for Meson: the generated files, and the lines for each target."""

from __future__ import annotations

import os

from ctview.tune.generated_text import MARK, header_text, unity_text
from ctview.tune.plan import Plan
from ctview.tune.project import Project
from ctview.tune.writers.handover import Handover, shown


def write(project: Project, plan: Plan, folder: str, cores: int) -> Handover:
    """Returns the files, and the lines that the user adds to `meson.build`."""
    handover = Handover()
    files, lines = handover.files, handover.lines

    def path(name: str) -> str:
        relative = os.path.relpath(os.path.join(folder, name), project.root)
        return f"meson.project_source_root() / {_quoted(relative)}"

    for target in dict.fromkeys(each.target for each in project.sources):
        sources, mine = [each for each in project.sources if each.target == target], []
        for group in (each for each in plan.groups if each[0] in sources):
            name = f"unity_{len(files) + 1}.{_language(group[0].language)}"
            files[name] = unity_text(
                os.path.relpath(s.compile.path, os.path.realpath(folder)) for s in group
            )
            mine.append(f"# in place of {', '.join(_quoted(each.name) for each in group)}")
            mine.append(f"{path(name)},")
        for header in dict.fromkeys(plan.pch[each] for each in sources if each in plan.pch):
            name = f"pch_{len(files) + 1}.h"
            files[name] = header_text(header.headers, header.model.compile.family)
            mine.append(f"{_language(header.model.language)}_pch: {path(name)},")
        if common := plan.common_options(sources):
            mine.append(
                f"{_language(sources[0].language)}_args: [{', '.join(map(_quoted, common))}],"
            )
        for source in sources:
            if own := plan.options.get(source, ())[len(common) :]:
                mine.append(f"# move {_quoted(source.name)} to a library with {' '.join(own)}")
        lines += (
            [f"# Among the arguments of the target that makes {_quoted(target)}:", *mine]
            if mine
            else []
        )
    if plan.link_options:
        options = ", ".join(map(_quoted, plan.link_options))
        lines += [
            "# After project():",
            f"add_project_link_arguments({options}, language: ['c', 'cpp'])",
        ]
    if lines:
        files["meson.txt"] = "\n".join([f"# {MARK}.", *lines, ""])
        handover.commands = [f"meson compile -C {shown(project.folder)} -j {cores}"]
    if plan.groups:
        handover.notes.append("In a group, `__FILE__` spells the same file by another path.")
    return handover


def _language(language: str | None) -> str:
    return "c" if language == "c" else "cpp"


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
