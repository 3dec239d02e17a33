"""`python -m tests.tune.text_times ARGUMENT...` is ctview with times that follow the text read."""

import runpy
import subprocess
from dataclasses import replace

from ctview.experiment.runner import Runner
from ctview.toolchain.command import values_of

real_run = Runner.run


def run(self, compile_, *more):
    """A compile takes 1 s, and 0.1 s for each declaration of the tests' heavy headers."""
    outcome = real_run(self, compile_, *more)
    if "-E" in more:
        return outcome
    folders = [f"-I{folder}" for folder in values_of("-I", compile_.options)]
    words = [compile_.program, "-E", *folders, compile_.source]
    text = subprocess.run(words, cwd=compile_.folder, capture_output=True).stdout
    cpu = 1 + 0.1 * (text.count(b"(int first") - text.count(b"takes_no_time"))
    if "-DSLOW_BACK_END" in compile_.words() and "-fsyntax-only" not in more:
        cpu += 300
    with self._lock:
        self.spent += cpu - outcome.cpu
    return replace(outcome, cpu=cpu, wall=cpu)


if __name__ == "__main__":
    Runner.run = run
    runpy.run_module("ctview", run_name="__main__")
