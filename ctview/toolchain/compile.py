"""One source file's compile, in a form that can be changed and run again."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ctview.toolchain.command import INPUT, Argument, read_arguments, values_of
from ctview.toolchain.languages import HEADERS, UNITS, is_compiler_input, suffix_of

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
_LINKER_INPUT = re.compile(r".*\.(?:o|obj|a|lib|l[oa]|dylib|lds?|so(?:\.[\d.]+)?)", re.DOTALL)


@dataclass(frozen=True)
class Compile:
    """A compiler's run on one source. Never save it: its words may hold secrets."""

    program: str
    options: tuple[Argument, ...]  # all but the sources, -x and -o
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
    def libtool_pic_path(self) -> str:
        """Where libtool would put this object's twin for a shared library."""
        folder, name = os.path.split(self.output_path or "")
        return os.path.join(folder, ".libs", name)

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


def family_in_version(text: str) -> str:
    """Returns the compiler family that a driver's answer to `--version` shows."""
    if "clang version" in text:
        return CLANG
    return GCC if "Free Software Foundation" in text else ""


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
    """Returns a compile for each source of a driver's command. None of them links.

    A word that is no source stays in its place, as it may be the value of an unknown option.
    """
    arguments = arguments_of(words)
    is_link = links(arguments)
    outputs = [] if is_link else values_of("-o", arguments)
    languages = _source_languages(arguments, folder, has_one_source=bool(outputs))
    options = []
    for position, argument in enumerate(arguments):
        is_own = position in languages or argument.option in ("-x", "-o")
        if not is_own and not (is_link and _is_for_the_linker(argument)):
            options.append(argument)
    base = Compile(words[0], tuple(options), "", folder, None, None, family, environment)
    if is_link:
        base = base.plus("-c")
    found = []
    for position, language in languages.items():
        source = arguments[position].words[0]
        stem = os.path.splitext(os.path.basename(source))[0]
        usual = f"{stem}.o" if base.has("-c") and base.makes_code else None
        output = outputs[-1] if outputs else usual
        found.append(replace(base, source=source, language=language, output=output))
    return found


def _is_for_the_linker(argument: Argument) -> bool:
    if argument.option == INPUT:
        return bool(_LINKER_INPUT.fullmatch(argument.words[0]))
    return bool(_FOR_THE_LINKER.fullmatch(argument.option))


def _source_languages(
    arguments: Sequence[Argument], folder: str, *, has_one_source: bool
) -> dict[int, str | None]:
    """Returns the position of each source among the arguments, with the `-x` that applies to it."""
    languages: dict[int, str | None] = {}
    language = None
    for position, (option, value, _) in enumerate(arguments):
        if option == "-x":
            language = None if value == "none" else value
        elif option == INPUT and value and (language or value == "-" or is_compiler_input(value)):
            languages[position] = language
    if len(languages) < 2:
        return languages
    likely = {}
    for position, language in languages.items():
        word = arguments[position].words[0]
        previous = arguments[position - 1] if position else None
        if word == "-" or suffix_of(word) in UNITS or (previous and previous.option == "-c"):
            likely[position] = language
        elif has_one_source and previous and previous.value is None:
            continue  # the value of an unknown option
        elif os.path.isfile(os.path.join(folder, word)):
            likely[position] = language
    return likely or languages
