"""What CMake says of a plain project, in the terms by which ctview.cmake guards a result."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctview.tune.stand_ins import FlagCopy

_FILE_API = ".cmake/api/v1"
_LINKED = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")


@dataclass
class Target:
    kind: str  # CMake's TYPE
    settings: str  # the digest that ctview.cmake makes of its flags
    compiler_cache: str = ""  # such as ccache
    needs: set[str] = field(default_factory=set)  # the targets that are built before it
    output: str = ""  # the path of what it links

    @property
    def is_linked(self) -> bool:
        return self.kind in _LINKED


class Obstacles(NamedTuple):
    """The project's own settings that keep a source from each remedy."""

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
    """Has the next run of CMake in this build folder describe the targets."""
    query = Path(folder, _FILE_API, "query", "codemodel-v2")
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()


def read_configuration(folder: str) -> Configuration:
    """Reads what probe.cmake and CMake's file API wrote. Raises FileNotFoundError."""
    found = Configuration()
    for line in os.fsdecode(Path(folder, "ctview-probe.txt").read_bytes()).splitlines():
        match line.split("\t", 5):
            case ["toolchain", digest, languages, description]:
                found.toolchain, found.description = digest, description.strip()
                found.languages = languages.split(";")
            case ["project", name, version]:
                found.project, found.cmake_version = name, tuple(map(int, version.split(".")[:2]))
            case ["option", name, value]:
                found.options[name] = value == "ON"
            case ["target", name, kind, settings, cache]:
                found.targets[name] = Target(kind, settings, cache)
            case ["source", target, unity, header, borrowing, path]:
                found.sources[target, os.path.normpath(path)] = Obstacles(unity, header, borrowing)
    _add_dependencies(found, folder)
    return found


def _add_dependencies(configuration: Configuration, folder: str) -> None:
    described = {}
    for path in Path(folder, _FILE_API, "reply").glob("target-*.json"):
        reply = json.loads(os.fsdecode(path.read_bytes()))
        described[reply["id"]] = reply
    for reply in described.values():
        if (target := configuration.targets.get(reply["name"])) is None:
            continue
        if target.is_linked:
            target.output = os.path.normpath(os.path.join(folder, reply["artifacts"][0]["path"]))
        waiting = [reply]
        while waiting:
            for dependency in waiting.pop().get("dependencies", ()):
                needed = described.get(dependency["id"])
                if needed and needed["name"] not in target.needs:
                    target.needs.add(needed["name"])
                    waiting.append(needed)
