"""Runs every command in the manual's shell blocks and in the examples of `--help`.

python -m benchmarks.manual [--show] [PLACE...]

Each block, or each whole guide, gets a scratch folder with samples/ and the sources in
manual_sources/, where inputs.mk makes the files that a command reads and no earlier one wrote.
Commands run off a terminal, as written, except that the process to watch is one started here.
PLACE keeps the blocks whose name holds that text.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.manual_text import Example, examples, simple_commands
from benchmarks.measure import ROOT

SOURCES = Path(__file__).with_name("manual_sources")
BORROWED = ("vectorize/smooth.c", "mono/Spelling.cs")
RECIPES = set(re.findall(r"^(\w[\w.-]*):", (SOURCES / "inputs.mk").read_text(), re.MULTILINE))
VERSIONED_TOOLS = ("clang", "clang++", "ld.lld", "opt")
SECONDS_ALLOWED = 120
# A name is replaced too, since it could fit somebody else's process.
PROCESS = re.compile(r"\b(?:4242|PID)\b|(?<=ctview attach )\w+")
LEFT_OUT = {
    "make demo": "it installs into the checkout; `ctview demo` is run",
    "make test": "it is the whole test suite",
    "ctview bisect": "it needs a program with a bug; tests/bisect plants some",
    "cmake ": "it needs a CMake project; benchmarks.tune follows these steps on one",
    "ctview tune build/ --test": "it needs a CMake project with tests",
    "ctview tune build/ --check": "it needs an earlier result; tests/tune makes some",
    "ctview tune --run ./solver": "it needs a project; the guide's example is run",
    "make lint": "it checks the checkout",
}


def environment(scratch: Path) -> dict[str, str]:
    tools = scratch / "bin"
    tools.mkdir()
    for name in VERSIONED_TOOLS:
        if versioned := shutil.which(f"{name}-19"):
            (tools / name).symlink_to(versioned)
    path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
    # A new user has no CXX or MAKEFLAGS, and the real caches stay as they are.
    return {"PATH": path, "HOME": str(scratch), "LANG": "C.UTF-8"}


def obstacle(line: str, env: dict[str, str]) -> str | None:
    """Why the line cannot run here."""
    for start, reason in LEFT_OUT.items():
        if line.startswith(start):
            return reason
    for program, *_ in simple_commands(line):
        if "/" not in program and shell(f"command -v {program}", ROOT, env)[0]:
            return f"{program} is not installed"
    if needed := re.search(r"# GCC (\d+)\+", line):
        version = shell("g++ -dumpversion", ROOT, env)[1].strip()
        if int(version.partition(".")[0]) < int(needed[1]):
            return f"it needs GCC {needed[1]}, and g++ is {version}"
    return None


def inputs(line: str) -> list[str]:
    """The files with a recipe that the line names, less those that it writes itself."""
    named, written = [], set()
    for words in simple_commands(line):
        for before, word in zip(["", *words], words, strict=False):
            name = word.removeprefix("./").partition("/")[0]
            if before in ("-o", "-B", ">"):
                written.add(name)
            elif name in RECIPES and name not in written:
                named.append(name)
    return named


def shell(script: str, folder: Path, env: dict[str, str]) -> tuple[int, str]:
    """The status and all the output. Nothing that the script starts outlives it."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", script],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            child.wait(SECONDS_ALLOWED)
        except subprocess.TimeoutExpired:
            os.write(output.fileno(), f"still running after {SECONDS_ALLOWED} s\n".encode())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        output.seek(0)
        return child.wait(), output.read().decode(errors="replace")


def run_line(line: str, folder: Path, env: dict[str, str]) -> tuple[int, str]:
    if PROCESS.search(line):
        line = "./watched & " + PROCESS.sub("$!", line)
    if missing := [name for name in inputs(line) if not (folder / name).exists()]:
        status, output = shell(f"make -f inputs.mk {' '.join(missing)}", folder, env)
        if status:
            return status, f"{output}could not prepare {', '.join(missing)}"
    return shell(line, folder, env)


def follow(example: Example, folder: Path, env: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """The outcome of each line, the line, and its output or the reason for leaving it out."""
    shutil.copytree(SOURCES, folder)
    for name in ("samples", "docs"):
        shutil.copytree(ROOT / name, folder / name)
    for name in BORROWED:
        shutil.copy(ROOT / "samples" / name, folder)
    for line in example.lines:
        if line.startswith("cd "):
            folder /= line.removeprefix("cd ")
            continue
        if reason := obstacle(line, env):
            yield "not run", line, reason
            continue
        status, output = run_line(line, folder, env)
        if status or "Traceback (most recent call last)" in output:
            yield "FAILED", line, f"{output.rstrip()}\nexit status {status}"
        else:
            yield "ok", line, output


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("places", nargs="*", default=[""])
    parser.add_argument("--show", action="store_true", help="print each command's output")
    arguments = parser.parse_args()
    chosen = [
        example for example in examples() if any(text in example.place for text in arguments.places)
    ]
    if not chosen:
        parser.error("no block has such a name")
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        env = environment(Path(name))
        for number, example in enumerate(chosen):
            print(example.place)
            for outcome, line, text in follow(example, Path(name, str(number)), env):
                outcomes[outcome] += 1
                print(f"  {outcome:8}{line}", flush=True)
                if arguments.show or outcome != "ok":
                    print("".join(f"{'':12}{line}\n" for line in text.splitlines()), end="")
    print(", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("ok", "not run", "FAILED")))
    sys.exit(bool(outcomes["FAILED"]))


if __name__ == "__main__":
    main()
