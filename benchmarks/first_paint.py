"""From starting the process to a table on the terminal, beside an empty Textual app."""

import sys
import time
from collections.abc import Sequence

from benchmarks.measure import CTVIEW, ROOT, medians, on_terminal, verdict

_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("painted")
Empty().run()
"""


def seconds_until(text: bytes, command: Sequence[object]) -> float:
    start = time.perf_counter()
    with on_terminal(command) as screen:
        screen.read_for(20, until=text)
        return time.perf_counter() - start


if __name__ == "__main__":
    report = ROOT / "samples/gcc/report.txt"
    times = medians(
        15,
        empty=lambda: seconds_until(b"painted", [sys.executable, "-c", _EMPTY_APP]),
        ctview=lambda: seconds_until(b"parse.cpp", [*CTVIEW, report]),
    )
    print(f"empty app {times['empty']:.3f} s, ctview {times['ctview']:.3f} s")
    verdict("first paint", times["ctview"] / times["empty"], "x", most=1.5)
