"""Reads the toolchain, options and targets of an untuned CMake project.

The generated ctview.cmake later compares these with the build's current ones, to decide whether the
tuning still applies.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctview.tune.compile_flags import FlagCopy
from ctview.tune.containers import reachable

_FILE_API = ".cmake/api/v1"
_LINKED = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")


@dataclass
class Target:
    kind: str  # CMake's TYPE
    settings: str  # the digest that ctview.cmake makes of its flags
    compiler_cache: str = ""  # such as ccache
    needs: set[str] = field(default_factory=set)  # the targets that are built before it
    output: str = ""  # the path of the linked program or library

    @property
    def is_linked(self) -> bool:
        return self.kind in _LINKED


class Obstacles(NamedTuple):
    """For each kind of tuning, the CMake property that rules it out for one source file.

    The kinds are a unity build (`unity`), a precompiled header (`header`), and reuse of another
    target's object file (`borrowing`). A field is "" if nothing rules out that kind.
    """

    unity: str
    header: str
    borrowing: str


@dataclass
class Configuration:
    project: str = ""  # its name
    cmake_version: tuple[int, ...] = ()
    toolchain: str = ""  # a digest
    languages: list[str] = field(default_factory=list)
    description: str = ""
    options: dict[str, bool] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    sources: dict[tuple[str, str], Obstacles] = field(default_factory=dict)  # by target and path
    copies: dict[str, FlagCopy] = field(default_factory=dict)  # by target


def request_dependencies(folder: str) -> None:
    """Asks CMake's file API to describe the targets when this build folder is next configured."""
    query = Path(folder, _FILE_API, "query", "codemodel-v2")
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()


def read_configuration(folder: str) -> Configuration:
    """Returns the CMake configuration that probe.cmake and the file API wrote to a build folder.

    Raises FileNotFoundError if probe.cmake did not run.
    """
    configuration = Configuration()
    for line in os.fsdecode(Path(folder, "ctview-probe.txt").read_bytes()).splitlines():
        match line.split("\t", 5):
            case ["toolchain", digest, languages, description]:
                configuration.toolchain, configuration.description = digest, description.strip()
                configuration.languages = languages.split(";")
            case ["project", name, version]:
                configuration.project = name
                configuration.cmake_version = tuple(map(int, version.split(".")[:2]))
            case ["option", name, value]:
                configuration.options[name] = value == "ON"
            case ["target", name, kind, settings, cache]:
                configuration.targets[name] = Target(kind, settings, cache)
            case ["source", target, unity, header, borrowing, path]:
                obstacles = Obstacles(unity, header, borrowing)
                configuration.sources[target, os.path.normpath(path)] = obstacles
    _add_dependencies(configuration, folder)
    return configuration


def _add_dependencies(configuration: Configuration, folder: str) -> None:
    described = {}
    for path in Path(folder, _FILE_API, "reply").glob("target-*.json"):
        reply = json.loads(os.fsdecode(path.read_bytes()))
        described[reply["id"]] = reply

    def dependencies(key: str) -> list[str]:
        listed = described[key].get("dependencies", ())
        return [dependency["id"] for dependency in listed if dependency["id"] in described]

    for key, reply in described.items():
        if target := configuration.targets.get(reply["name"]):
            needed = reachable(dependencies(key), dependencies)
            target.needs = {described[other]["name"] for other in needed}
            if target.is_linked:
                artifact = reply["artifacts"][0]["path"]
                target.output = os.path.normpath(os.path.join(folder, artifact))
