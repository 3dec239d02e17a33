"""Runs one of the build's links again, into scratch."""

from __future__ import annotations

import os
import re

from ctview.experiment.redirect import writes_a_file
from ctview.experiment.runner import Outcome, Runner
from ctview.live.build.commands import Command
from ctview.toolchain.command import read_arguments

_WRITES = re.compile(
    r"(?:^|,)--?(?:Map|dependency-file|out-implib|thinlto-cache|reproduce|o(?:,|$))|save-temps|lto-incr"
)


def run_link(runner: Runner, link: Command, *more: str) -> Outcome:
    """Links from the objects that the build has left. `more` are last options."""
    output = os.path.join(runner.folder(), os.path.basename(link.output or "a.out"))
    words = [link.words[0]]
    for each in read_arguments(link.words[1:]):
        if each.option == "-Xlinker" and _WRITES.search(each.value or ""):
            return Outcome(1, "it writes a second file", output)
        if not (each.option == "-o" or writes_a_file(each) or _WRITES.search(each.option)):
            words += each.words
    return runner.run_words([*words, *more, "-o", output], link.folder, None, output)
