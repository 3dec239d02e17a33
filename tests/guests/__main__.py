"""Runs tests as an ordinary user on Debian 12's own kernel, in emulated guests."""

import argparse
import os
import shlex
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tests.guests.emulator import boot
from tests.guests.images import PROJECT, ROOT, GuestError, project_disk, system_image
from tests.guests.selection import GUESTS, Round

CACHE = ROOT / ".venv/guests"
TIME_LIMIT = 1200  # seconds for one guest; several times what it needs on an idle core
AS_USER = (
    "setsid --wait setpriv --reuid=1000 --regid=1000 --clear-groups "
    "env -i HOME=/home/user USER=user LANG=C.UTF-8 PATH=/usr/bin CI=true"
)
# The plugin that reads asyncio's settings in pyproject.toml is not installed.
PYTEST = (
    "python3 -m pytest -v --durations=5 --color=no --tb=short --disable-plugin-autoload "
    "-p no:cacheprovider -p tests.guests.strict -W 'ignore:Unknown config option'"
)


def script_for(rounds):
    """Returns a shell script that runs every round, and fails if any round does."""
    lines = [f"cd {PROJECT} || exit", "uname -srm", "status=0"]
    for settings, tests in rounds:
        lines += [f"sysctl -w {name}={value} || exit" for name, value in settings.items()]
        lines.append(f"{AS_USER} {PYTEST} {shlex.join(tests)} || status=$?")
    return "\n".join([*lines, "exit $status", ""])


def run_guests(guests):
    """Prints each guest's console when it ends. Returns whether all of them passed."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as scratch,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        architectures = sorted({guest.architecture for guest in guests})
        images = {name: pool.submit(system_image, name, CACHE) for name in architectures}
        project = project_disk(Path(scratch))

        def run(guest):
            image, start = images[guest.architecture].result(), time.monotonic()
            script = script_for(guest.rounds)
            outcome = boot(guest.architecture, image, project, script, TIME_LIMIT)
            return guest, outcome, time.monotonic() - start

        verdicts, have_passed = [], True
        for finished in as_completed([pool.submit(run, guest) for guest in guests]):
            guest, outcome, seconds = finished.result()
            print(f"Guest {guest.name}:\n{outcome.console}", flush=True)
            verdict = f"FAILED: {outcome.problem}" if outcome.problem else "passed"
            verdicts.append(f"Guest {guest.name} ({seconds:.0f} s): {verdict}")
            have_passed = have_passed and not outcome.problem
    print("\n".join(verdicts))
    return have_passed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.guests", description=__doc__)
    parser.add_argument("guest", nargs="?", choices=GUESTS, help="run only this guest")
    parser.add_argument(
        "pytest_arguments", nargs=argparse.REMAINDER, help="run these instead of its usual tests"
    )
    arguments = parser.parse_args()
    guests = [GUESTS[arguments.guest]] if arguments.guest else list(GUESTS.values())
    if arguments.pytest_arguments:
        only = Round(guests[0].rounds[0].settings, arguments.pytest_arguments)
        guests = [guests[0]._replace(rounds=[only])]
    try:
        sys.exit(0 if run_guests(guests) else 1)
    except GuestError as error:
        sys.exit(f"Cannot run the guests: {error}")


if __name__ == "__main__":
    main()
