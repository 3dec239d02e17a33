"""ctview with real compiles and links, whose CPU times are made up from their options.

CPU_TIMES is JSON, {word: seconds}. The first of these words that a command has gives its time,
which is otherwise 10 s.
"""

import json
import os
import runpy
from dataclasses import replace

from ctview.experiment.runner import Runner
from ctview.tune import project

real_run, real_recording = Runner.run_words, project.from_recording


def run_words(self, words, *rest):
    outcome = real_run(self, words, *rest)
    times = json.loads(os.environ["CPU_TIMES"]).items()
    cpu = 0.0 if "-E" in words else next((time for word, time in times if word in words), 10.0)
    with self._lock:
        self.spent += cpu - outcome.cpu
    return replace(outcome, cpu=cpu, wall=cpu)


if __name__ == "__main__":
    Runner.run_words = run_words
    project.from_recording = lambda jobs, words: real_recording([(j, 10.0) for j, _ in jobs], words)
    runpy.run_module("ctview", run_name="__main__")
