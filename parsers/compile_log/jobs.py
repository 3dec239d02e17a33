"""Reads the output of make, ninja, CMake and Bazel to learn when compilations start and end."""

import posixpath
import re
from dataclasses import dataclass

from ctview.parsers.compile_log.commands import LoggedCommand, is_source
from ctview.parsers.compile_log.job_lines import BAZEL, MAKE, NINJA, PERCENT, SHORT_RULE, JobLine

_BUILDING = re.compile(r"(?:Building|Compiling) (?!RC )\S++ (?:object|preprocessed) (.+)")
_CMAKE_OBJECT = re.compile(r"(.*?)CMakeFiles/([^/]+)\.dir/(.+?)(?:\.o|\.obj|\.gch|\.pch|-pp\.\w+)")
_BAZEL_COMPILE = re.compile(r"Compiling (.+?)(?: \[for \w++\])?|C\+\+ compilation of rule .*")
_OBJECT = re.compile(r"\.(?:l?o|obj)$")
_DIRECTORY = re.compile(r"(Entering|Leaving) directory [`'‘\"](.*)['’\"]")
_FAILED = re.compile(r"(?:\*\*\* )?\[(?:[^\]]*?:\d++: )?([^\]]++)\] ")


@dataclass(eq=False)
class LoggedCompile:
    """A compilation that appears in a build log.

    `line` is the number of the log line at which the compilation starts. Its time reports, if any,
    come later in the log.
    """

    line: int
    sources: list[str | None]  # one for each report; the object file if the log names no source
    output: str | None = None
    command: str | None = None  # see `LoggedCommand.outline`
    asks_for_report: bool | None = None
    target: str | None = None  # the CMake target
    directory: str | None = ""  # make's directory; "" for the top one, None if it is ambiguous
    alone: bool = False  # the output that follows is this job's, as under ninja


@dataclass
class JobEnd:
    """A line of a build log that shows that some compilations have ended.

    If `output` is set, the compilation that writes that file has ended. If `target` is set, all
    compilations of that CMake target have ended. If neither is set, the previous ninja or Bazel
    step has ended.
    """

    line: int
    output: str | None = None
    target: str | None = None


class JobReader:
    """Collects the starts and ends of compilations from the lines of a build log, fed in order."""

    def __init__(self) -> None:
        self.has_build_tool = self.has_lto = False
        self._events: list[LoggedCompile | JobEnd] = []
        self._announced: dict[str, list[LoggedCompile]] = {}  # by stem; their commands may follow
        self._libtool_calls: set[LoggedCompile] = set()
        self._libtool_echoes = False
        self._directories: list[tuple[int, str]] = []

    def compiles(self) -> list[LoggedCompile]:
        return [event for event in self._events if isinstance(event, LoggedCompile)]

    def events(self) -> list[LoggedCompile | JobEnd]:
        """Returns the starts and ends of compilations in line order.

        Compilations that print no time report are omitted.
        """
        jobs = self.compiles()
        silent = set(self._libtool_calls) if self._libtool_echoes else set()
        # If no command has the flag, a wrapper or a specs file may be adding it to all.
        if len(jobs) == 1 or any(job.asks_for_report for job in jobs):
            silent.update(job for job in jobs if job.asks_for_report is False)
        return [event for event in self._events if isinstance(event, JobEnd) or event not in silent]

    def read(self, job_line: JobLine) -> None:
        number, line, runs = job_line
        if status := NINJA.match(line):
            self._events.append(JobEnd(number))
            self._announced.clear()
            self._read_status(number, status[1], runs, alone=True)
        elif status := PERCENT.match(line):
            self._read_status(number, status[1], runs, alone=False)
        elif action := BAZEL.fullmatch(line):
            self._read_action(number, action[1] or action[2] or "", failed=bool(action[2]))
        elif message := MAKE.match(line):
            self._read_make_message(number, int(message[1] or 0), message[2])
        elif rule := SHORT_RULE.fullmatch(line):
            if is_source(rule[1]) or _OBJECT.search(rule[1]):
                job = LoggedCompile(number, [rule[1]], rule[1], directory=self._directory())
                self._announce(job)
        else:
            self._read_command(number, line, runs, alone=False)

    def _read_status(
        self, number: int, text: str, runs: list[LoggedCommand], *, alone: bool
    ) -> None:
        self.has_build_tool = True
        if building := _BUILDING.match(text):
            output = building[1].replace("\\", "/")
            job = LoggedCompile(number, [None if "..." in output else output], output, alone=alone)
            if "..." not in output and (cmake := _CMAKE_OBJECT.fullmatch(output)):
                job.target, job.sources = cmake[2], [_cmake_source(cmake)]
            self._announce(job)
        elif text.startswith("Built target "):
            self._events.append(JobEnd(number, target=text.removeprefix("Built target ")))
        else:
            self._read_command(number, text, runs, alone=alone)

    def _read_action(self, number: int, text: str, *, failed: bool) -> None:
        """Reads the heading of a Bazel action (build step), and records any compilation it names.

        Bazel prints all of an action's output under its heading, so a new heading also ends the
        previous action. `number` is the heading's line number.
        """
        self.has_build_tool = True
        self._events.append(JobEnd(number))
        self._announced.clear()
        if (match := _BAZEL_COMPILE.fullmatch(text)) and (not match[1] or is_source(match[1])):
            job = LoggedCompile(number, [match[1]], match[1], alone=True)
            if failed:  # its command may follow
                self._announce(job)
            else:
                self._events.append(job)

    def _read_make_message(self, number: int, level: int, text: str) -> None:
        self.has_build_tool = True
        if move := _DIRECTORY.match(text):
            if move[1] == "Entering":
                self._directories = [*self._directories[-255:], (level, move[2])]
            elif (level, move[2]) in self._directories:
                self._directories.remove((level, move[2]))
        elif failure := _FAILED.match(text):
            self._events.append(JobEnd(number, output=failure[1]))

    def _directory(self) -> str | None:
        """Returns make's current directory, or "" for the top directory.

        Returns None if a parallel build has entered several directories at once.
        """
        by_level = dict(self._directories)
        if len(set(self._directories)) > len(by_level):
            return None
        return by_level[max(by_level)] if by_level else ""

    def _announce(self, job: LoggedCompile) -> None:
        self._events.append(job)
        self._announced.setdefault(_stem(job.output or ""), []).append(job)

    def _read_command(
        self, number: int, line: str, runs: list[LoggedCommand], *, alone: bool
    ) -> None:
        self.has_lto |= " -flto" in line
        self._libtool_echoes |= line.startswith("libtool: compile:")
        for run in runs:
            job = self._take_announced(run.output, run.sources[0])
            if job is None:
                job = LoggedCompile(number, [], directory=self._directory(), alone=alone)
                self._events.append(job)
                alone = False
            job.sources = [source and _original(source) for source in run.sources]
            job.command, job.asks_for_report = run.outline, run.asks_for_report
            job.output = run.output or _stem(run.sources[0] or "") + ".o"
            if "--mode=compile" in line:
                self._libtool_calls.add(job)

    def _take_announced(self, output: str | None, source: str | None) -> LoggedCompile | None:
        """Finds the status line, such as `CC x.o`, that announced a compiler command in a log.

        `output` and `source` are the files that the command names. Returns the compilation that was
        recorded for the status line, or None if no line matches. Each status line is matched at
        most once.
        """
        for path in filter(None, (output, source)):
            path = path.replace("\\", "/")
            jobs = self._announced.get(_stem(path), [])
            for job in reversed(jobs[-64:]):
                # Either may lack folders: CMake runs the command in a subfolder.
                short, long = sorted((f"/{job.output}", f"/{path}"), key=len)
                if long.endswith(short):
                    jobs.remove(job)
                    return job
        return None


def _cmake_source(built: re.Match[str]) -> str:
    parts = (".." if part == "__" else part for part in built[3].split("/"))
    return posixpath.normpath(built[1] + "/".join(parts))


def _original(source: str) -> str:
    """Maps a Fortran file that CMake's Ninja generator preprocessed back to the original source.

    Any other path is returned unchanged.
    """
    copy = _CMAKE_OBJECT.fullmatch(source) if "-pp." in source else None
    return _cmake_source(copy) if copy else source


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
