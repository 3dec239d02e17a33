"""The `ctview record` command that compiles a unit again."""

import re
import shlex
from itertools import takewhile

from ctview.model.facts import COMMAND
from ctview.model.profile import Unit

# Whatever a shell or a build tool printed before the command. It holds no option.
_PROMPT = re.compile(
    r"(?:PS )?[A-Za-z]:\\[^>]*+> ?|(?:(?! -).){0,260}?[$#%❯➜] |\[[^\]]*+\] *+|\++ "
    r"|libtool: compile: ++"
)
_REPORT_FLAG = re.compile(r" -ftime-report(?:-details)?(?= |$)")
_WORD = re.compile(r"""(?:[^\s"'\\]++|\\.|"(?:[^"\\]++|\\.)*+"|'[^']*+'|\S)++""")
_REDIRECTION = re.compile(r"[12&]?>|\|(?!\|)")
_NEEDS_SHELL = re.compile(r"&&|\|\||[;`]|^\w++=")


def record_command(unit: Unit) -> str:
    line = unit.facts.get(COMMAND, "").strip()
    if not line:
        source = unit.name if unit.name and not unit.name.endswith(".o") else "FILE"
        return f"ctview record -- g++ FLAGS -c {shlex.quote(source)}"
    if line[0] == line[-1] == "`":
        line = line[1:-1]
    if prompt := _PROMPT.match(line):
        line = line[prompt.end() :]
    # The line was written for a shell, so its words keep their own quoting.
    words = _WORD.findall(_REPORT_FLAG.sub("", line))
    line = " ".join(takewhile(lambda word: not _REDIRECTION.match(word), words))
    command = f"sh -c {shlex.quote(line)}" if _NEEDS_SHELL.search(line) else line
    return f"ctview record -- {command}"
