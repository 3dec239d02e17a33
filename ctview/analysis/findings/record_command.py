"""Writes the `ctview record` command that compiles a unit again."""

import re
import shlex

from ctview.analysis.findings.compile_costs import is_fortran_unit
from ctview.model.facts import COMMAND
from ctview.model.profile import Unit
from ctview.toolchain.shell import WORD, without_prompt

_REPORT_FLAG = re.compile(r" -ftime-report(?:-details)?(?= |$)")
_REDIRECTION = re.compile(r"[12&]?>|(?<!\|)\|(?!\|)")
_NEEDS_SHELL = re.compile(r"&&|\|\||[;`]|^\w++=")


def record_command(unit: Unit) -> str:
    """Returns the command, with placeholders where the report does not show the compile's own."""
    line = unit.facts.get(COMMAND, "").strip()
    if not line:
        source = unit.name if unit.name and not unit.name.endswith(".o") else "FILE"
        driver = "gfortran" if is_fortran_unit(unit) else "gcc" if source[-2:] == ".c" else "g++"
        return f"ctview record -- {driver} FLAGS -c {shlex.quote(source)}"
    # The line was written for a shell, so its words keep their own quoting.
    line = _REPORT_FLAG.sub("", without_prompt(line))
    ends = (word.start() for word in WORD.finditer(line) if _REDIRECTION.match(line, word.start()))
    line = line[: next(ends, None)].strip()
    command = f"sh -c {shlex.quote(line)}" if _NEEDS_SHELL.search(line) else line
    return f"ctview record -- {command}"
