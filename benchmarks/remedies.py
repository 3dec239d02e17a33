"""Times each kind of slow compile before and after the rewrite that its finding advises.

python -m benchmarks.remedies [KIND...] [--compiler g++] [--rounds N]
"""

import argparse
import resource
import subprocess
import sys
from functools import partial

from benchmarks.measure import medians, verdict
from tests.workloads import slow_compile


def source(kind: str, size: int, *options: str) -> bytes:
    return subprocess.check_output(
        [sys.executable, slow_compile.__file__, kind, str(size), *options]
    )


def cpu_seconds(command: list[str], text: bytes) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=text, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(slow_compile.KINDS))
    parser.add_argument("--compiler", default="g++")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for kind in options.kinds:
        _, flags, size = slow_compile.KINDS[kind]
        command = [options.compiler, *flags.split(), "-std=c++17", "-xc++", "-S", "-o-", "-"]
        slow, fixed = medians(
            options.rounds,
            slow=partial(cpu_seconds, command, source(kind, size)),
            fixed=partial(cpu_seconds, command, source(kind, size, "--fixed")),
        ).values()
        what = f"{kind} {size} at {flags}, from {slow:.2f} s of CPU to {fixed:.2f} s"
        verdict(what, slow / fixed, " times", least=1.5)


if __name__ == "__main__":
    main()
