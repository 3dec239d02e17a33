"""Searches source folders for the definition of a function, by its name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.source.function_names import MAIN_PROGRAM, Language, Signature
from ctview.source.lookup.folders import SourceTree, real
from ctview.source.lookup.results import Found
from ctview.source.syntax.c_functions import c_definitions
from ctview.source.syntax.definition import Definition
from ctview.source.syntax.fortran_procedures import fortran_definitions
from ctview.source.text import read_text
from ctview.toolchain import languages

MAX_TEXT = 128 * 2**20  # characters held for searching, for each language and tree
_MAX_SCANNED = 8 * 2**20  # characters scanned for one name
_C_FAMILY = (*languages.C_FAMILY, *languages.HEADERS, *languages.INCLUDED_PARTS)
_SUFFIXES: dict[Language, tuple[str, ...]] = {
    # A file that -save-temps left would repeat every definition.
    "c": tuple(suffix for suffix in _C_FAMILY if suffix not in languages.PREPROCESSED),
    "fortran": languages.FORTRAN,
    "csharp": languages.CSHARP,
}


class DefinitionSearch:
    """Finds function definitions in source files by name.

    Each file is read once, and only the files that mention the name are parsed.
    """

    def __init__(self) -> None:
        self.cut_short = False
        self.in_file = lru_cache(maxsize=4096)(_definitions)
        self.in_tree = lru_cache(maxsize=4096)(self._search_tree)
        self._texts = lru_cache(maxsize=None)(self._read)
        self._mentioning = lru_cache(maxsize=4096)(self._find_mentions)
        self._index = lru_cache(maxsize=4096)(self._make_index)

    def _search_tree(self, wanted: Signature, tree: SourceTree) -> Found | None:
        name = wanted.name.lstrip("~")
        word = "operator" if re.match(r"operator\W", name) else name
        word = {MAIN_PROGRAM: "end", "TestBody": "TEST"}.get(word, word)
        owner = wanted.scope[-1] if wanted.scope and word != "TEST" else ""
        owner = "" if owner.startswith("__") else owner
        texts = self._texts(tree, wanted.language)
        mentioning = self._mentioning(word, tree, wanted.language)
        paths = [path for path in mentioning if owner in texts[path]]
        paths.sort(key=lambda path: path.stem.lower() not in (owner.lower(), word.lower()))
        budget = _MAX_SCANNED
        for count, path in enumerate(paths):
            if budget < 0:
                self.cut_short = True
                return self.among(wanted, paths[:count])
            budget -= len(texts[path])
        return self.among(wanted, paths)

    def among(self, wanted: Signature, paths: Iterable[Path]) -> Found | None:
        fits = []
        for path in paths:
            for definition in self._index(path).candidates(wanted):
                if fit := wanted.fit(definition.signature):
                    has_lambda = bool(wanted.inner and definition.lambda_lines)
                    fits.append(((fit, has_lambda), path, definition))
        if not fits:
            return None
        best = max(score for score, _, _ in fits)
        places = {(real(path), match.line): match for score, path, match in fits if score == best}
        (path, line), definition = next(iter(places.items()))
        guess = "found by name" if len(places) == 1 else f"1 of {len(places)} of this name"
        if not wanted.takes_as_many(definition.signature):
            guess += ", but its parameters differ"
        if not wanted.inner:
            return Found(path, line, definition.last_line, guess)
        if wanted.inner == "a lambda" and len(definition.lambda_lines) == 1:
            line = definition.lambda_lines[0]
        return Found(path, line, None, f"{wanted.inner} in {wanted.name}, {guess}")

    def _find_mentions(self, word: str, tree: SourceTree, language: Language) -> list[Path]:
        used = re.compile(re.escape(word) + ("" if word in ("end", "TEST") else r"(?![\w$])"))
        return [path for path, text in self._texts(tree, language).items() if used.search(text)]

    def _make_index(self, path: Path) -> _Index:
        return _Index(self.in_file(path))

    def _read(self, tree: SourceTree, language: Language) -> dict[Path, str]:
        texts, budget = {}, MAX_TEXT
        for path in tree.with_suffix(_SUFFIXES[language]):
            if budget < 0:
                self.cut_short = True
                break
            text = _text_or_nothing(path)
            texts[path] = text.lower() if language == "fortran" else text
            budget -= len(text)
        return texts


class _Index:
    """The function definitions of one source file, indexed by name and by innermost scope."""

    def __init__(self, definitions: list[Definition]) -> None:
        self._definitions = definitions
        self._by_name: dict[str, dict[tuple[str, ...], list[int]]] = {}
        for position, definition in enumerate(definitions):
            by_scope = self._by_name.setdefault(definition.signature.name, {})
            by_scope.setdefault(definition.signature.scope[-1:], []).append(position)

    def candidates(self, wanted: Signature) -> list[Definition]:
        """Returns the definitions whose name and innermost scope fit `wanted`, in source order.

        This is a quick filter, so some of them may still not match the signature.
        """
        by_scope = self._by_name.get(wanted.name, {})
        scopes = {wanted.scope[-1:], wanted.written_scope[-1:]} if wanted.scope else by_scope.keys()
        positions = sorted(position for scope in scopes for position in by_scope.get(scope, ()))
        return [self._definitions[position] for position in positions]


def _definitions(path: Path) -> list[Definition]:
    text, suffix = _text_or_nothing(path), path.suffix.lower()
    if suffix in languages.FORTRAN:
        return fortran_definitions(text, suffix in languages.FIXED_FORM)
    return c_definitions(text, suffix in languages.CSHARP)


def _text_or_nothing(path: Path) -> str:
    try:
        return read_text(path)
    except CtviewError:
        return ""
