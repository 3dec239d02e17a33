"""Small builds for `ctview tune`: write one, tune it, follow what is printed, run its program.

    build = Planted(tmp_path, files, {"lib": ["a.c", "b.c"]}, tool="make").build()
    before = build.run()
    build.follow(build.tune("--only", "unity"))
    assert build.run() == before

`python -m tests.tune.planted ARGUMENT...` is ctview with made-up CPU times.
"""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from tests.support import ROOT, need_tool

COMPILERS = {"gcc": ("gcc", "g++"), "clang": ("clang-19", "clang++-19")}
TOOLS = ("cmake-ninja", "cmake-make", "make", "meson")
CTVIEW = [sys.executable, "-m", "ctview"]
CTVIEW_WITH_MADE_UP_TIMES = [sys.executable, "-m", "tests.tune.planted"]
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "CCACHE_DISABLE": "1"}


def plant(folder, files):
    """Writes {name: text}, and returns the folder."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.rstrip("\n") + "\n")
    return folder


def shell(line, folder):
    """Runs a line that must succeed, and returns all that it printed."""
    done = subprocess.run(
        ["sh", "-ec", line],
        cwd=folder,
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}"
    return done.stdout


def build_rules(folder):
    """Returns the text of what CMake has generated for the default targets' compiles."""
    if (folder / "build.ninja").exists():
        return shell("ninja -t commands", folder)
    rules = (path for path in folder.rglob("*.dir/*.make") if "ctview-entries" not in str(path))
    return "".join(path.read_text() for path in rules)


def snapshot(folder):
    """Returns all below the folder, with each file's bytes and time."""
    return {p: p.is_file() and (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*")}


def remedy(result, name):
    (found,) = (entry for entry in result["remedies"] if entry["id"] == name)
    return found


def left_out(result, name):
    """Returns {file: why}."""
    return {entry["file"]: entry["why"] for entry in remedy(result, name)["left_out"]}


class Planted:
    """A program `prog` of the file `main.*` and of static libraries, {name: sources}.

    `flags` are for all, and `library_flags` is {name: flags}. `more` ends the build file, unless
    `files` has a whole one.
    """

    def __init__(
        self,
        folder,
        files,
        libraries,
        *,
        tool="cmake-ninja",
        compiler="gcc",
        flags="",
        library_flags=None,
        more="",
    ):
        self.root, self.tool, self.libraries = folder, tool, libraries
        self.folder = folder if tool == "make" else folder / "build"
        self.cc, self.cxx = map(need_tool, COMPILERS[compiler])
        self._main = next(name for name in files if name.startswith("main."))
        self._flags = {name: (library_flags or {}).get(name, "") for name in libraries}
        self._has_cxx = any(name.endswith(".cpp") for name in files)
        for name in tool.replace("meson", "meson-ninja").split("-"):
            need_tool(name)
        writers = {"make": self._makefile, "meson": self._meson}
        name, lines = writers.get(tool, self._cmake)(flags)
        plant(folder, {name: "\n".join([*lines, more])} | files)

    def configure(self):
        compilers = f"CC={self.cc} CXX={self.cxx}"
        if self.tool == "meson":
            shell(f"{compilers} meson setup --buildtype=plain build", self.root)
        elif self.tool != "make":
            generator = "Ninja" if self.tool == "cmake-ninja" else "'Unix Makefiles'"
            shell(f"{compilers} cmake -B build -G {generator}", self.root)
        return self

    def build(self):
        """Builds what is out of date."""
        if not self.folder.exists():
            self.configure()
        self.log = shell("make" if self.tool.endswith("make") else "ninja", self.folder)
        return self

    def run(self):
        return shell("./prog", self.folder)

    def start(self, *options, made_up_times=True, **settings):
        """Starts `ctview tune`. With made-up times, both ways of sharing work always gain."""
        command = CTVIEW_WITH_MADE_UP_TIMES if made_up_times else CTVIEW
        what = ["--", "make", "-B"] if self.tool == "make" else ["build"]
        budget = [] if "--budget" in options else ["--budget", "100000"]
        return subprocess.Popen(
            [*command, "tune", "-j1", *budget, *map(str, options), *settings.pop("what", what)],
            cwd=self.root,
            env=os.environ | ENVIRONMENT | settings.pop("env", {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **settings,
        )

    def attempt(self, *options, **settings):
        """Returns the status and the two outputs of `ctview tune`."""
        with self.start(*options, **settings) as process:
            out, errors = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, out, errors)

    def tune(self, *options, **settings):
        """Returns the JSON of a `ctview tune` that must succeed."""
        done = self.attempt("--json", *options, **settings)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def follow(self, result):
        """Adds the result's lines, runs its commands, and returns what they printed."""
        if self.tool == "meson":
            self._add_to_meson(result["lines"])
        else:
            assert not result["lines"]
        return "".join(shell(line, self.root) for line in result["commands"])

    def edit(self, name, old, new):
        """Replaces text in a file, which is then newer than all that was built."""
        path = self.root / name
        assert old in path.read_text()
        time.sleep(0.02)  # a file's time is as coarse as the kernel's tick
        path.write_text(path.read_text().replace(old, new))

    def objects(self, library):
        """Returns the global names that each object of the library defines."""
        listed = shell(f"nm -gPC --defined-only lib{library}.a 2>/dev/null", self.folder)
        parts = re.split(r"^\S.*\]:$", listed, flags=re.MULTILINE)
        return [set(re.findall(r"^\w+", part, re.MULTILINE)) for part in parts[1:]]

    def _cmake(self, flags):
        return "CMakeLists.txt", [
            "cmake_minimum_required(VERSION 3.19)",
            f"project(planted C {'CXX' if self._has_cxx else ''})",
            "set(CMAKE_EXPORT_COMPILE_COMMANDS ON)",
            f"add_compile_options({flags})",
            *(f"add_library({n} STATIC {' '.join(s)})" for n, s in self.libraries.items()),
            *(f"target_compile_options({n} PRIVATE {f})" for n, f in self._flags.items() if f),
            f"add_executable(prog {self._main})",
            f"target_link_libraries(prog {' '.join(self.libraries)})",
        ]

    def _makefile(self, flags):
        def objects(*sources):
            return " ".join(str(Path(source).with_suffix(".o")) for source in sources)

        archives = " ".join(f"lib{name}.a" for name in self.libraries)
        lines = [f"CC = {self.cc}", f"CXX = {self.cxx}", f"CPPFLAGS = -MMD {flags}"]
        lines += [f"prog: main.o {archives}", f"\t$({'CXX' if self._has_cxx else 'CC'}) -o $@ $^"]
        for name, sources in self.libraries.items():
            lines += [f"lib{name}.a: {objects(*sources)}", "\trm -f $@; ar rc $@ $^"]
            lines += [f"{objects(*sources)}: CPPFLAGS += {self._flags[name]}"]
        return "Makefile", [*lines, "-include $(wildcard *.d */*.d)"]

    def _meson(self, flags):
        languages = ["c", "cpp"] if self._has_cxx else ["c"]
        lines = [f"project('planted', {languages}, default_options: ['warning_level=0'])"]
        lines += [f"add_project_arguments({shlex.split(flags)}, language: {languages})"]
        for name, sources in self.libraries.items():
            lines += [f"{name}_ = static_library('{name}',", *(f"{path!r}," for path in sources)]
            lines += [f"# the end of 'lib{name}.a'"]
            own = shlex.split(self._flags[name])
            lines += [*(f"{language}_args: {own}," for language in languages if own), ")"]
        used = ", ".join(f"{name}_" for name in self.libraries)
        return "meson.build", [*lines, f"executable('prog', '{self._main}', link_with: [{used}])"]

    def _add_to_meson(self, lines):
        path = self.root / "meson.build"
        text = path.read_text()
        for line in lines:
            if named := re.fullmatch(r"# Among the arguments .* ('.*'):", line):
                end = f"# the end of {named[1]}"
                start = text.index(f"static_library('{named[1][4:-3]}',")
            elif line.startswith("# in place of "):
                for name in line.removeprefix("# in place of ").split(", "):
                    text = text[:start] + text[start:].replace(f"{name},\n", "", 1)
            else:
                text = text.replace(end, f"{line}\n{end}")
        path.write_text(text)


def make_up_times(time_of):
    """Gives each run the CPU time `time_of(words)`, or its own for None. A build gets the sum."""
    from ctview.experiment.runner import Runner

    real = Runner.run_words

    def run_words(self, words, *rest):
        outcome = real(self, words, *rest)
        if "--build" in words and "clean" not in words:
            cpu = sum(time_of(command) or 0 for command in _commands_in(Path(words[2])))
        elif (cpu := time_of(words)) is None:
            return outcome
        with self._lock:
            self.spent += cpu - outcome.cpu
        return replace(outcome, cpu=cpu, wall=cpu)

    Runner.run_words = run_words


def _commands_in(folder):
    if (folder / "build.ninja").exists():
        listed = subprocess.check_output(["ninja", "-t", "commands"], cwd=folder, text=True)
        lines = [line for line in listed.splitlines() if " -o " in line]
    else:
        entries = json.loads((folder / "compile_commands.json").read_text())
        lines = [entry["command"] for entry in entries if "/ctview-e" not in entry["command"]]
    return map(shlex.split, lines)


def _time_of_compile(words):
    """Every compile takes 10 s, or 3 s with a precompiled header. Other runs keep their times."""
    if "-c" not in words or "-E" in words:
        return None
    return 3.0 if any(re.search(r"(/|cmake_)pch\.h(xx)?\b", word) for word in words) else 10.0


if __name__ == "__main__":
    make_up_times(_time_of_compile)
    runpy.run_module("ctview", run_name="__main__")
