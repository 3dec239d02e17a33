"""Compares unoptimized assembly, to detect code that a unity build or similar tuning changes.

Each global function or variable gets a hash. The hash covers its own code, and the file-local
symbols that it uses, even indirectly. Local names and label numbers are not hashed, because they
depend on the rest of the translation unit.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from ctview.source.demangle import demangle

_NAME = re.compile(r"(?<![\w.%@\\])[A-Za-z_.\x80-\xff][\w.$\x80-\xff]*")
_IMMEDIATE = re.compile(r"[$#]-?\d+")
_TYPE_INFO = re.compile(r"_ZTI\w+")
_TEXT_DATA = (".string", ".ascii", ".asciz", ".base64", ".incbin")
_LAYOUT = re.compile(r"\.(?:cfi_|size|type|\w*align|file|ident|addrsig|loc\b|weakref|\w+_syntax)")
_ASSIGNMENT = re.compile(r"(\S+) = (\S+)")  # how newer versions of Clang spell `.set`
_MARKER_LABEL = re.compile(r"\.L(?:F[A-Z]*\d|EH[BE]|func_|COLD|HOT|BB\d+$|BE|VL)")
_ATTRIBUTES = (".globl", ".global", ".weak", ".hidden", ".protected", ".internal")
_ORDINARY_SECTION = re.compile(
    r"\.(?:text|t?data|t?bss|l(?:data|bss|rodata)|rodata|gcc_except_table|note|comment|eh_frame"
    r"|init_array|ctors|linker-options|debug)"
)
_PRIVATE_NAME = re.compile(r"_Z(?:L|N12_GLOBAL__N_1L?)(\d+)(\w+)|\w+")
_WRITABLE = re.compile(r"\.[tl]?(?:bss|data)(?!\.rel\.ro)")
_GENERATED_INITIALIZER = re.compile(
    r"_GLOBAL__(?:sub_)?I|_Z41__static_initialization_and_destruction|__cxx_global_var_init"
)
# <iostream> gives each unit an initializer, which changes nothing when it runs again.
_OF_EVERY_INITIALIZER = re.compile(
    r"_ZStL8__ioinit|_ZNSt8ios_base4Init|__cxa_atexit|__dso_handle|[$#](?:[01]|65535)$"
)
_STANDARD = re.compile(r"_Z(?:Z|G[VR])?N?[KR]*(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)")
_HARMLESS_CALL = re.compile(
    r"_Z(?:[nd][wal]|T[VTIS])|__cxa_|__dso_handle|_Unwind_|__stack_chk|mem(?:cpy|move|set|cmp|chr)$"
    r"|(?:str|wcs)(?:len|cmp)$|__libc_single_threaded|_GLOBAL_OFFSET_TABLE_"
)
_STANDARD_STATE = re.compile(
    r"_ZSt\dw?c(?:out|err|log|in)$|set_terminate|set_new_handler|sync_with_stdio|6locale6global"
    r"|fstream|filebuf|filesystem|St6thread"
)


class Definition(NamedTuple):
    """The code or data of one global symbol in an assembly file, reduced to a digest."""

    digest: bytes
    variables: tuple[str, ...]  # the static variables that it reaches, in a fixed order
    catches: bool  # whether it has a `catch` block


@dataclass
class Unit:
    """The definitions, static initializers and custom sections of one translation unit.

    All of these must stay the same when the source is compiled in a unity file or with a
    precompiled header.
    """

    definitions: dict[str, Definition] = field(default_factory=dict)
    weak: set[str] = field(default_factory=set)  # inline functions and templates too
    overridable: set[str] = field(default_factory=set)  # those that are declared weak
    aliased: set[str] = field(default_factory=set)  # inline ones that have a second name
    initializers: Counter[str] = field(default_factory=Counter)  # the names and numbers they use
    initialized: int = 0  # how many static variables are among those names
    is_in_text_order: bool = True  # whether initializers run in source order
    sections: dict[str, list[bytes]] = field(default_factory=dict)  # custom sections' contents
    private: set[str] = field(default_factory=set)  # the identifiers with internal linkage
    side_effect: str | None = None  # something outside the unit that an initializer reaches


class Difference(NamedTuple):
    member: int  # the one that is most likely affected
    text: str


def read_unit(text: str) -> Unit:
    """Parses assembly compiled with `-ffunction-sections` and `-fdata-sections`."""
    return _Assembly(text).unit()


def differences(members: Sequence[Unit], whole: Unit) -> Iterator[Difference]:
    """Yields each change that a unity file or a precompiled header makes to the generated code.

    `members` has the parsed assembly of each source, compiled alone without tuning. `whole` is the
    parsed assembly of the tuned compile. That compile builds either a unity file of all the
    sources, or a single source with a precompiled header.
    """
    owners: dict[str, tuple[int, str]] = {}
    lost = []  # these come last, as they mostly follow from a change in a caller
    for number, member in enumerate(members):
        for name, before in member.definitions.items():
            after = whole.definitions.get(name)
            if after is None and name in member.aliased:
                continue  # GCC may emit a constructor under only the name that is used
            if after is None:
                lost.append(Difference(number, f"{_quoted(name)} would no longer be defined"))
            elif after.digest != before.digest:
                yield Difference(number, f"the code of {_quoted(name)} would change")
            elif name not in member.weak:
                for old, new in zip(before.variables, after.variables, strict=True):
                    if owners.setdefault(new, (number, old)) != (number, old):
                        yield Difference(number, f"files would share the static {_quoted(old)}")
    last = len(members) - 1
    for name in whole.definitions.keys() - whole.weak:
        if not any(name in member.definitions for member in members):
            yield Difference(last, f"{_quoted(name)} would be newly defined")
    for section in {name for unit in (*members, whole) for name in unit.sections}:
        expected = [digest for member in members for digest in member.sections.get(section, ())]
        users = [number for number, unit in enumerate(members) if section in unit.sections]
        # When it optimizes, GCC orders a unit's variables as it likes.
        if len(users) > 1 or expected != whole.sections.get(section, []):
            yield Difference(max(users, default=last), f"the section {section} would change")
    yield from _initializer_differences(members, whole)
    yield from lost


def catch_differences(members: Sequence[Unit], whole: Unit) -> Iterator[Difference]:
    """Yields a `Difference` for each function that has a `catch` block and is changed by tuning.

    `members` has the parsed assembly of each source, compiled alone. `whole` is the parsed assembly
    of the same sources, compiled with a unity file or precompiled header. Standard library
    functions are ignored.
    """
    for number, member in enumerate(members):
        for name, before in member.definitions.items():
            after = whole.definitions.get(name, before)
            if before.catches and not _STANDARD.match(name) and after.digest != before.digest:
                yield Difference(number, f"the code of {_quoted(name)} would change")


def _initializer_differences(members: Sequence[Unit], whole: Unit) -> Iterator[Difference]:
    having = [number for number, member in enumerate(members) if member.initializers]
    if len(having) > 1 and any(member.side_effect for member in members):
        for number in having:
            if not members[number].is_in_text_order:
                yield Difference(number, "its static initializers could run in another order")
    expected = sum((member.initializers for member in members), Counter[str]())
    # A guarded variable, such as a template's, is initialized by every unit that uses it.
    has_guards = any(name.startswith("_ZGV") for name in expected)
    actual = whole.initializers
    is_same = actual.keys() == expected.keys() if has_guards else actual == expected
    if len(members) == 1 and whole.side_effect:  # a precompiled header's come first
        is_same = is_same and list(actual) == list(members[0].initializers)
    if is_same and whole.initialized == sum(member.initialized for member in members):
        return
    lost = expected.keys() - actual.keys() if has_guards else (expected - actual).keys()
    users = [number for number, unit in enumerate(members) if lost & unit.initializers.keys()]
    users = users or [number for number, unit in enumerate(members) if unit.initializers]
    yield Difference(max(users, default=len(members) - 1), "a static initializer would change")


def _quoted(name: str) -> str:
    return f"`{demangle(name)[:120]}`"


class _Assembly:
    """Parses an assembly file into pieces, each of which is the code or data after one label."""

    def __init__(self, text: str) -> None:
        self._lines: dict[str, list[str]] = {}
        self._attributes: dict[str, set[str]] = {}  # of the global names
        self._variables: set[str] = set()
        self._in_comdat: set[str] = set()
        self._inline_aliases: dict[str, str] = {}
        self._labels: dict[str, str] = {}  # those inside functions, numbered within each
        self._own_sections: dict[str, list[str]] = {}
        self._initializers: list[str] = []
        self._shapes: dict[str, tuple[bytes, list[str]]] = {}
        self._read(text)

    def unit(self) -> Unit:
        unit = Unit()
        for name, attributes in self._attributes.items():
            if name in self._lines and self._is_global(name):
                unit.definitions[name] = self._definition(self._inline_aliases.get(name, name))
                if ".weak" in attributes:
                    unit.weak.add(name)
        for name in self._lines:
            if not self._is_global(name) and (named := _PRIVATE_NAME.fullmatch(name)):
                unit.private.add(named[2][: int(named[1])] if named[1] else name)
        unit.aliased = set(self._inline_aliases.values())
        unit.overridable = unit.weak - self._in_comdat
        for section, names in self._own_sections.items():
            unit.sections[section] = [self._definition(name).digest for name in names]
        used = list(self._used_by(self._initializers))
        for word in used:
            is_private = word in self._lines and not self._is_global(word)
            unit.initializers[self._definition(word).digest.hex() if is_private else word] += 1
        unit.initialized = sum(not self._is_global(name) for name in self._variables & {*used})
        unit.side_effect = self._side_effect(used)
        has_guards = any(word.startswith("_ZGV") for word in used)
        are_generated = all(map(_GENERATED_INITIALIZER.match, self._initializers))
        unit.is_in_text_order = are_generated and not has_guards
        return unit

    def _read(self, text: str) -> None:
        section, is_comdat = ".text", False
        open_pieces: dict[str, list[str]] = {}
        function: list[str] = []
        label_count = 0
        for line in text.split("\n"):
            line = line.strip()
            if not line or line.startswith(("#", "//")):
                continue
            if " = " in line and (alias := _ASSIGNMENT.fullmatch(line)):
                line = f".set {alias[1]},{alias[2]}"
            if line[0] == "." and line[-1] != ":":
                directive, _, rest = line.replace("\t", " ", 1).partition(" ")
                rest = rest.strip()
                if directive in (".section", ".text", ".data", ".bss"):
                    section = rest.partition(",")[0].strip('"') or directive
                    is_comdat = "comdat" in rest
                    continue
                if _LAYOUT.match(directive) or self._read_declaration(directive, rest):
                    continue
            if section.startswith(".gcc_except_table"):  # only the types that are caught matter
                function += _TYPE_INFO.findall(line)
            elif section.startswith((".init_array", ".ctors")):
                self._initializers += _NAME.findall(line)[1:]
            elif line[-1] != ":":
                if section not in open_pieces or section.startswith(".fini_array"):
                    unlabelled = f".Lpiece{len(self._lines)}"
                    open_pieces[section] = self._begin(unlabelled, section, is_comdat=False)
                open_pieces[section].append(line)
            elif not (section.startswith(".text") and line.startswith(".L")):
                open_pieces[section] = self._begin(line[:-1].strip('"'), section, is_comdat)
                if section.startswith(".text"):
                    function, label_count = open_pieces[section], 0
            elif not _MARKER_LABEL.match(line):
                label_count += 1
                self._labels[line[:-1]] = f"label{label_count}"
                function.append(line)

    def _read_declaration(self, directive: str, rest: str) -> bool:
        name, _, value = rest.partition(",")
        if directive in _ATTRIBUTES:
            self._attributes.setdefault(name, set()).add(directive)
        elif directive == ".local":
            self._attributes[name] = {directive}
        elif directive == ".comm":
            self._lines[name] = [value]
            self._variables.add(name)
            self._attributes.setdefault(name, {".globl"})
        elif directive == ".set":
            self._lines[name] = [f".set {value}"]
            if value.strip() in self._in_comdat:
                self._in_comdat.add(name)
                self._inline_aliases[name] = value.strip()
        else:
            return False
        return True

    def _begin(self, name: str, section: str, is_comdat: bool) -> list[str]:
        self._lines[name] = []
        if _WRITABLE.match(section):
            self._variables.add(name)
        if is_comdat:
            self._in_comdat.add(name)
        if not _ORDINARY_SECTION.match(section):
            self._own_sections.setdefault(section, []).append(name)
        return self._lines[name]

    def _is_global(self, name: str) -> bool:
        return not self._attributes.get(name, set()).isdisjoint(_ATTRIBUTES[:3])

    def _shape(self, name: str) -> tuple[bytes, list[str]]:
        """Returns a digest of a symbol's code, and the file-local symbols that the code refers to.

        The digest ignores the names of those symbols. They are listed in order of use.
        """
        if name not in self._shapes:
            private: list[str] = []

            def anonymous(match: re.Match[str]) -> str:
                word = match[0]
                if word in self._lines and not self._is_global(word):
                    private.append(word)
                    return "@"
                return self._labels.get(word, word)

            lines = self._lines[name]
            code = "\n".join(line for line in lines if not line.startswith(_TEXT_DATA))
            text = _NAME.sub(anonymous, code).replace("@PLT", "")
            text += "".join(line for line in lines if line.startswith(_TEXT_DATA))
            if self._is_global(name):
                text += " ".join(sorted(self._attributes[name]))
            digest = blake2b(text.encode("latin-1"), digest_size=16).digest()
            self._shapes[name] = digest, private
        return self._shapes[name]

    def _definition(self, root: str) -> Definition:
        numbers, waiting, whole = {root: 0}, [root], blake2b(digest_size=16)
        for name in waiting:
            digest, private = self._shape(name)
            whole.update(digest)
            for callee in private:
                callee_digest, callee_private = self._shape(callee)
                if not callee_private and callee not in self._variables:
                    whole.update(callee_digest)  # equal constants may or may not be merged
                    continue
                if callee not in numbers:
                    numbers[callee] = len(numbers)
                    waiting.append(callee)
                whole.update(b"%d," % numbers[callee])
        variables = tuple(name for name in waiting[1:] if name in self._variables)
        catches = any("__cxa_begin_catch" in line for n in waiting for line in self._lines[n])
        return Definition(whole.digest(), variables, catches)

    def _references(self, name: str) -> Iterator[str]:
        """Yields the symbols and immediate values that a symbol's assembly code refers to.

        Instructions that adjust the stack pointer are skipped.
        """
        for line in self._lines[name]:
            if not (line.startswith(_TEXT_DATA) or line.endswith(("%rsp", ":"))):
                operands = "".join(line.split(None, 1)[1:])
                yield from (word for word in _NAME.findall(operands) if word not in self._labels)
                yield from _IMMEDIATE.findall(operands)

    def _used_by(self, names: Sequence[str]) -> Iterator[str]:
        """Yields the symbols and constants that static initializers use, minus boilerplate.

        `names` are the symbols in the initializers' code. A compiler-generated function, such as
        `_GLOBAL__sub_I_*`, is replaced by the symbols and constants that it refers to. Boilerplate
        such as `__cxa_atexit` is left out. Any other name is yielded unchanged.
        """
        for name in names:
            if _GENERATED_INITIALIZER.match(name) and name in self._lines:
                yield from self._used_by(list(self._references(name)))
            elif not _OF_EVERY_INITIALIZER.match(name):
                yield name

    def _side_effect(self, used: Sequence[str]) -> str | None:
        """Returns the first symbol through which static initializers could affect other files.

        `used` has the symbols that the initializers refer to. The search also looks inside the
        local and inline functions that the initializers call. Returns None if there is no such
        symbol.
        """
        waiting = list(dict.fromkeys(used))
        seen = set(waiting)
        for name in waiting:
            is_weak = ".weak" in self._attributes.get(name, ())
            if _STANDARD_STATE.search(name):
                return _quoted(name)
            if _IMMEDIATE.match(name) or _HARMLESS_CALL.match(name):
                continue
            if name in self._variables:
                if is_weak and not _STANDARD.match(name):
                    return _quoted(name)
            elif name in self._lines and (is_weak or not self._is_global(name)):
                new = [word for word in self._references(name) if word not in seen]
                seen.update(new)
                waiting += new
            elif not _STANDARD.match(name):
                return _quoted(name)
        return None
