"""Represents the compiler command for one source file, so that it can be modified and rerun."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import filterfalse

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
    """The compiler command for one source file.

    Never write it to a profile, because its options may contain secrets.
    """

    program: str
    options: tuple[Argument, ...]  # every argument except the sources, -x and -o
    source: str  # as written on the command line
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
        """The absolute path of the output file, or None if it is not known."""
        return self.output and os.path.normpath(os.path.join(self.folder, self.output))

    @property
    def libtool_pic_path(self) -> str:
        """The path at which libtool would put the -fPIC version of this compile's object file."""
        folder, name = os.path.split(self.output_path or "")
        return os.path.join(folder, ".libs", name)

    @property
    def makes_code(self) -> bool:
        """Whether the compile generates code, unlike one with `-E`, `-M` or `-fsyntax-only`."""
        return not self.has(*_MAKES_NO_CODE)

    @property
    def is_precompiling(self) -> bool:
        """Whether the compile produces a precompiled header."""
        return (self.language or "").endswith("-header") or (
            not self.language and suffix_of(self.source) in HEADERS
        )

    @property
    def is_cl(self) -> bool:
        """Whether the compiler is clang-cl."""
        return is_cl([self.program, *(argument.option for argument in self.options)])

    @property
    def option_words(self) -> list[str]:
        """The options as a flat list of command-line words, without the source, -x and -o."""
        return [word for argument in self.options for word in argument.words]

    def has(self, *options: str) -> bool:
        """Returns whether the compile has at least one of these options."""
        return any(argument.option in options for argument in self.options)

    def plus(self, *words: str) -> Compile:
        """Returns a copy of the compile with these options appended, so they take precedence."""
        return replace(self, options=(*self.options, *read_arguments(words)))

    def without(self, is_dropped: Callable[[Argument], object]) -> Compile:
        """Returns a copy of the compile without the options for which `is_dropped` is true."""
        return replace(self, options=tuple(filterfalse(is_dropped, self.options)))

    def words(self) -> list[str]:
        """Returns the whole command line, starting with the compiler."""
        return [
            self.program,
            *self.option_words,
            *(("-o", self.output) if self.output else ()),
            *(("-x", self.language) if self.language else ()),
            *(["--"] if self.is_cl else []),
            self.source,
        ]


@lru_cache(maxsize=1024)
def family_of(*programs: str) -> str:
    """Returns the compiler family, GCC or CLANG, judging by the file names of `programs`.

    The first recognized name decides. Returns an empty string if no name is recognized. For
    example, `cc` could be either compiler.
    """
    for program in programs:
        for family, pattern in _FAMILIES.items():
            if pattern.fullmatch(os.path.basename(program)):
                return family
    return ""


def family_in_version(text: str) -> str:
    """Returns GCC, CLANG or an empty string, judging by a compiler's `--version` output."""
    if "clang version" in text:
        return CLANG
    return GCC if "Free Software Foundation" in text else ""


def is_cl(words: Sequence[str]) -> bool:
    """Returns whether the command runs clang-cl, Clang's MSVC-compatible driver."""
    return "clang-cl" in os.path.basename(words[0]) or "--driver-mode=cl" in words


def arguments_of(words: Sequence[str]) -> list[Argument]:
    """Parses a whole compiler command, skipping the program name.

    Options of clang-cl that start with a slash are converted, so `/c` becomes `-c`.
    """
    if not is_cl(words):
        return list(read_arguments(words[1:]))
    dashed = (
        word if word[:1] != "/" or os.path.exists(word) else f"-{word[1:]}" for word in words[1:]
    )
    return list(read_arguments(dashed))


def links(arguments: Sequence[Argument]) -> bool:
    """Returns whether a compiler driver that is given these arguments runs the linker."""
    inputs = [path for path in values_of(INPUT, arguments) if suffix_of(path) not in HEADERS]
    is_header = any(language.endswith("-header") for language in values_of("-x", arguments))
    stops = not _STOPS_BEFORE_LINKING.isdisjoint(argument.option for argument in arguments)
    return bool(inputs) and not (stops or is_header)


def compiles_of(
    words: Sequence[str], folder: str, family: str, environment: Mapping[str, str] | None = None
) -> list[Compile]:
    """Splits a compiler driver's command into one `Compile` for each source file.

    If the command also links, the linker's arguments are dropped and `-c` is added. Any other word
    that is not a source file is kept among the options, because it may be the value of an option
    that ctview does not know.
    """
    arguments = arguments_of(words)
    is_link = links(arguments)
    outputs = [] if is_link else values_of("-o", arguments)
    languages = _source_languages(arguments, folder, has_one_source=bool(outputs))
    options = []
    for position, argument in enumerate(arguments):
        has_own_field = position in languages or argument.option in ("-x", "-o")
        if not has_own_field and not (is_link and _is_for_the_linker(argument)):
            options.append(argument)
    base = Compile(words[0], tuple(options), "", folder, None, None, family, environment)
    if is_link:
        base = base.plus("-c")
    compiles = []
    for position, language in languages.items():
        source = arguments[position].words[0]
        stem = os.path.splitext(os.path.basename(source))[0]
        default_output = f"{stem}.o" if base.has("-c") and base.makes_code else None
        output = outputs[-1] if outputs else default_output
        compiles.append(replace(base, source=source, language=language, output=output))
    return compiles


def _is_for_the_linker(argument: Argument) -> bool:
    if argument.option == INPUT:
        return bool(_LINKER_INPUT.fullmatch(argument.words[0]))
    return bool(_FOR_THE_LINKER.fullmatch(argument.option))


def _source_languages(
    arguments: Sequence[Argument], folder: str, *, has_one_source: bool
) -> dict[int, str | None]:
    """Finds the source files among a compiler's arguments.

    Returns {a source's index in `arguments`: its language}. The language is the value of the `-x`
    option that applies to the source, or None if no `-x` applies.
    """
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
