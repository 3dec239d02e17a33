"""Times a fixed workload during a build, so that `ctview diff` can detect changes in machine speed.

The workload compresses a few kilobytes, and no change to the build can affect it. Compression is
used because its speed on a busy machine follows a compiler's speed more closely than the speed of
Python code or of page faults does.
"""

from __future__ import annotations

import random
import threading
import time
import zlib
from math import exp, log
from statistics import fmean

_WORK = f"zlib {zlib.ZLIB_RUNTIME_VERSION}"  # times are comparable only for the same zlib
_LETTERS, _LENGTH = b"abcdefgh  \n", 6000
_FIRST_PERIOD, _LONGEST_PERIOD = 0.025, 0.25  # seconds; the work takes about 0.15 ms
_FEWEST_SAMPLES = 5


class MachineSpeed:
    """Times a small zlib workload repeatedly on a background thread, from `start` until `stop`."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="ctview speed", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def reference_times(self) -> dict[str, float]:
        """Returns {workload name: geometric mean CPU seconds}, or {} with too few samples."""
        logs = [log(seconds) for seconds in self._times[:] if seconds > 0]
        if len(logs) < _FEWEST_SAMPLES:
            return {}
        return {_WORK: exp(fmean(logs, [_period(number) for number in range(len(logs))]))}

    def _run(self) -> None:
        text = b""
        while not self._stopped.wait(_period(len(self._times))):
            text = text or bytes(random.Random(1).choices(_LETTERS, k=_LENGTH))
            began = time.thread_time()
            zlib.compress(text, 6)
            self._times.append(time.thread_time() - began)


def _period(samples: int) -> float:
    """Returns the seconds to wait before timing the machine-speed benchmark again.

    `samples` is the number of timings so far. The wait starts short and grows with that number, so
    that even a short build gets enough timings.
    """
    return min(_FIRST_PERIOD * (1 + samples / 15), _LONGEST_PERIOD)
