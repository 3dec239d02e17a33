"""Asks ninja for every command that a build can run."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from ctview.record.harmless_options import NotKnownHarmless
from ctview.toolchain.build_commands import literal_commands
from ctview.toolchain.ninja_call import NinjaCall
from ctview.toolchain.programs import is_elf
from ctview.toolchain.tool_queries import Answer, ToolQueries

_GENERATOR = re.compile(r" --regenerate-during-build | --internal regenerate ")
_GLOB_SCRIPT = "CMakeFiles/VerifyGlobs.cmake"
_ALWAYS_OUTDATED = re.compile(rb"(: VERIFY_GLOBS) \| .*VerifyGlobs\.cmake_force\n")
_TOUCH = re.compile(rb"(?m)^ *file\(TOUCH_NOCREATE .*")
_DYNDEP = re.compile(rb"dyndep *=")


class NinjaSteps:
    """Asks ninja which commands a given ninja invocation could run, without building anything."""

    def __init__(self, call: NinjaCall, queries: ToolQueries) -> None:
        self._call, self._queries = call, queries

    def commands(self) -> list[str]:
        """Returns the shell command of every step that the build's targets depend on.

        The list includes steps that are up to date and would not run.
        """
        answer = self._tool("commands", "--", *self._call.targets)
        if not answer.ok:
            raise NotKnownHarmless("`ninja -t commands` failed to list the build's commands")
        return answer.output.split("\n")[:-1]

    def with_response_files(self, commands: list[str]) -> list[str]:
        """Returns the commands with ninja's response files expanded.

        Each `@file` argument is replaced by the text that ninja would write to that file.
        """
        wanted = {command for command in commands if " @" in command}
        if not wanted:
            return commands
        try:
            written = json.loads(self._tool("compdb").output)
            expanded = json.loads(self._tool("compdb", "-x").output)
            pairs = [(a["command"], b["command"]) for a, b in zip(written, expanded, strict=True)]
        except ValueError as error:
            raise NotKnownHarmless(
                "`ninja -t compdb` failed to show the contents of the build's response files"
            ) from error
        replaced = wanted.intersection(command for command, _ in pairs)
        kept = [command for command in commands if command not in replaced]
        return kept + [expansion for command, expansion in pairs if command in wanted]

    def check_complete(self, manifests: list[bytes]) -> None:
        """Raises NotKnownHarmless if ninja could run a step that `ninja -t commands` omits.

        Such a step cannot be checked for side effects of -ftime-trace. `manifests` holds the text
        of build.ninja and of the files that it includes.
        """
        for text in manifests:
            if b"|@" in text or _DYNDEP.search(text):
                raise NotKnownHarmless(
                    "build.ninja uses validations or dyndep files, which can add steps that "
                    "`ninja -t commands` omits, so ctview cannot check them"
                )
        self._check_no_regeneration(manifests[0])
        # A depfile from an earlier build can name a generated header that the manifest does not.
        answer = self._tool("missingdeps", *self._call.targets)
        if "No missing dependencies" not in answer.output:
            raise NotKnownHarmless(
                "a depfile may make ninja run a step that `ninja -t commands` omits, so ctview "
                "cannot check that step"
            )

    def _check_no_regeneration(self, manifest: bytes) -> None:
        name = self._call.manifest
        answer = self._tool("commands", "--", name)
        if "unknown target" in answer.errors or (answer.ok and not answer.output):
            return
        *checks, generator = answer.output.splitlines() or [""]
        # Even a dry run writes a step's folders and response file. These steps have none to write.
        if not _GENERATOR.search(generator) or len(checks) > 1:
            raise NotKnownHarmless("an unrecognized command generates build.ninja")
        current = name
        if checks:
            self._check_globs(checks[0])
            # The check of the globs always runs, which hides whether anything else is outdated.
            current = os.path.join(self._queries.scratch, "without-globs.ninja")
            Path(current).write_bytes(_ALWAYS_OUTDATED.sub(rb"\1\n", manifest))
        words = [self._call.program, "-n", "-f", current, "--", name]
        if "ninja: no work to do." not in self._queries.ask(words, self._call.folder).output:
            raise NotKnownHarmless("build.ninja is out of date, so its commands may change")

    def _check_globs(self, command: str) -> None:
        """Raises NotKnownHarmless if CMake will regenerate build.ninja because a glob has changed.

        `command` is the build step that runs CMake's script for checking CONFIGURE_DEPENDS globs.
        The script touches a file if a glob now matches different files. To avoid that side effect,
        this method runs an edited copy of the script, which reports an error instead.
        """
        match literal_commands(command):
            case [[cmake, "-P", script]] if script.endswith(_GLOB_SCRIPT) and is_elf(cmake):
                text = Path(self._call.folder, script).read_bytes()
            case _:
                raise NotKnownHarmless("an unrecognized command generates build.ninja")
        copy = Path(self._queries.scratch, "globs.cmake")
        copy.write_bytes(_TOUCH.sub(b'message(FATAL_ERROR "changed")', text))
        answer = self._queries.ask([cmake, "-P", str(copy)], self._call.folder)
        if not answer.ok or answer.errors:
            raise NotKnownHarmless("build.ninja is out of date, so its commands may change")

    def _tool(self, *words: str) -> Answer:
        """Runs `ninja -t` with these arguments.

        `-n` keeps ninja from writing or compacting its logs.
        """
        call = self._call
        return self._queries.ask(
            [call.program, "-n", "-f", call.manifest, "-t", *words], call.folder
        )
