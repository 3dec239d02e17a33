"""One source file's compile, in a form that can be changed and run again."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ctview.toolchain.command import INPUT, Argument, read_arguments, values_of
from ctview.toolchain.languages import HEADERS, is_compiler_input, suffix_of

GCC, CLANG = "gcc", "clang"
_FAMILIES = {
    CLANG: re.compile(r"\.?(?:.+-)?clang(?:\+\+|-cl)?(?:-[\d.]+)?(?:[-.](?:wrapped|real))?"),
    GCC: re.compile(r"(?:.+-)?(?:x?gcc|x?g\+\+|gfortran)(?:-[\d.]+)?(?:-posix|-win32)?"),
}
_MAKES_NO_CODE = frozenset({"-E", "-M", "-MM", "-fsyntax-only", "-###"})
_STOPS_BEFORE_LINKING = _MAKES_NO_CODE | {"-c", "-S", "--precompile"}
_FOR_THE_LINKER = re.compile(
    r"-(?:[lLTz]|Wl,.*|Xlinker|shared|static(?:-\w+\+*)?|rdynamic|(?:no-)?pie|fuse-ld=.*|s)"
)


@dataclass(frozen=True)
class Compile:
    """A compiler's run on one source. Never save it: its words may hold secrets."""

    program: str
    options: tuple[Argument, ...]  # all but the inputs, -x and -o
    source: str  # as it was spelt
    folder: str
    output: str | None = None
    language: str | None = None  # from -x
    family: str = ""  # GCC, CLANG, or empty for another compiler
    environment: Mapping[str, str] | None = field(default=None, compare=False)

    @property
    def path(self) -> str:
        """The source's absolute path."""
        return os.path.normpath(os.path.join(self.folder, self.source))

    @property
    def output_path(self) -> str | None:
        """The absolute path of what it makes, where that is known."""
        return self.output and os.path.normpath(os.path.join(self.folder, self.output))

    @property
    def makes_code(self) -> bool:
        """Whether it does more than preprocess or check."""
        return not self.has(*_MAKES_NO_CODE)

    @property
    def is_precompiling(self) -> bool:
        """Whether it makes a precompiled header."""
        return (self.language or "").endswith("-header") or (
            not self.language and suffix_of(self.source) in HEADERS
        )

    @property
    def is_cl(self) -> bool:
        """Whether the compiler is clang-cl."""
        return is_cl([self.program, *(each.option for each in self.options)])

    def has(self, *options: str) -> bool:
        """Says whether any of the options is given."""
        return any(each.option in options for each in self.options)

    def plus(self, *words: str) -> Compile:
        """Returns it with more options, which win over the earlier ones."""
        return replace(self, options=(*self.options, *read_arguments(words)))

    def without(self, is_dropped: Callable[[Argument], object]) -> Compile:
        """Returns it with fewer options."""
        return replace(self, options=tuple(each for each in self.options if not is_dropped(each)))

    def words(self) -> list[str]:
        """Returns the command line."""
        return [
            self.program,
            *(word for each in self.options for word in each.words),
            *(("-o", self.output) if self.output else ()),
            *(("-x", self.language) if self.language else ()),
            *(["--"] if self.is_cl else []),
            self.source,
        ]


@lru_cache(maxsize=1024)
def family_of(*programs: str) -> str:
    """Returns the compiler family that the first telling one of these paths names."""
    names = map(os.path.basename, programs)
    return next(
        (f for name in names for f, known in _FAMILIES.items() if known.fullmatch(name)), ""
    )


def is_cl(words: Sequence[str]) -> bool:
    """Says whether the command is Clang's imitation of Microsoft's compiler."""
    return "clang-cl" in os.path.basename(words[0]) or "--driver-mode=cl" in words


def arguments_of(words: Sequence[str]) -> list[Argument]:
    """Reads a whole command line, with clang-cl's options such as `/c` spelt with a dash."""
    if not is_cl(words):
        return list(read_arguments(words[1:]))
    spelt = (w if w[:1] != "/" or os.path.exists(w) else f"-{w[1:]}" for w in words[1:])
    return list(read_arguments(spelt))


def links(arguments: Sequence[Argument]) -> bool:
    """Says whether a driver with these arguments runs the linker."""
    inputs = [each for each in values_of(INPUT, arguments) if suffix_of(each) not in HEADERS]
    is_header = any(each.endswith("-header") for each in values_of("-x", arguments))
    stops = not _STOPS_BEFORE_LINKING.isdisjoint(each.option for each in arguments)
    return bool(inputs) and not (stops or is_header)


def compiles_of(
    words: Sequence[str], folder: str, family: str, environment: Mapping[str, str] | None = None
) -> list[Compile]:
    """Returns a compile for each source of a driver's command. None of them links."""
    arguments = arguments_of(words)
    options = tuple(each for each in arguments if each.option not in (INPUT, "-x", "-o"))
    base = Compile(words[0], options, "", folder, None, None, family, environment)
    outputs = values_of("-o", arguments)
    if links(arguments):
        base, outputs = base.without(lambda a: _FOR_THE_LINKER.fullmatch(a.option)).plus("-c"), []
    found, language = [], None
    for option, value, _ in arguments:
        if option == "-x":
            language = None if value == "none" else value
        elif option == INPUT and value and (language or value == "-" or is_compiler_input(value)):
            stem = os.path.splitext(os.path.basename(value))[0]
            usual = f"{stem}.o" if base.has("-c") and base.makes_code else None
            output = outputs[-1] if outputs else usual
            found.append(replace(base, source=value, language=language, output=output))
    return found
