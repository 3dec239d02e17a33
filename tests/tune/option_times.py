"""ctview with real compiles and links, whose CPU times are made up from their options.

CPU_TIMES is JSON, {word: seconds}. The first of these words that a command has gives its time,
which is otherwise 10 s.
"""

import json
import os
import runpy

from ctview.tune import project
from tests.tune.planted import make_up_times

real_recording = project.from_recording


def time_of(words):
    times = json.loads(os.environ["CPU_TIMES"]).items()
    return 0.0 if "-E" in words else next((time for word, time in times if word in words), 10.0)


if __name__ == "__main__":
    make_up_times(time_of)
    project.from_recording = lambda jobs, words: real_recording([(j, 10.0) for j, _ in jobs], words)
    runpy.run_module("ctview", run_name="__main__")
