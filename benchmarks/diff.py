"""A diff of two builds against opening both: python -m benchmarks.diff OLD NEW"""

import sys

from benchmarks.measure import CTVIEW, medians, run, verdict


def main(old: str, new: str) -> None:
    for name, rounds, options in (("from the cache", 7, []), ("with no cache", 1, ["--no-cache"])):
        opening = [[*CTVIEW, "report", build, *options] for build in (old, new)]
        for command in () if options else opening:
            run(command)  # fills the cache
        times = medians(
            rounds,
            both=lambda opening=opening: sum(run(command)[0] for command in opening),
            diff=lambda options=options: run([*CTVIEW, "diff", old, new, *options])[0],
        )
        print(f"{name}: opening both {times['both']:.2f} s, diff {times['diff']:.2f} s")
        verdict("  ratio", times["diff"] / times["both"], "x", most=1.3)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
