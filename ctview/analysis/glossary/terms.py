"""Looks up compiler passes, options and column names in the glossary's TOML files."""

from __future__ import annotations

import difflib
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ctview.analysis.glossary.families import family_of, plain, spellings

_COMPILERS = {"gcc": "GCC", "llvm": "Clang"}
_SOURCES = (*_COMPILERS, "msvc", "nvcc", "ctview")
_NOT_PASSES = {"options": "option", "tools": "option", "columns": "column"}  # with their kinds
_LONGEST_NAME = 200  # comparing names costs the product of their lengths


@dataclass(frozen=True)
class Term:
    """A glossary entry: what a compiler pass, group of passes, -O level, option or column means.

    The entry of a pass also says what makes it slow, and what to do about that.
    """

    name: str
    kind: str  # "pass", "level", "option", "column", "family", or "fallback": its family's text
    does: str
    family: str | None = None
    compiler: str | None = None
    slow: str | None = None
    trades: str | None = None
    flag: str | None = None
    off: str | None = None  # the options that turn it off and leave the program's meaning alone
    since: int | None = None  # the first GCC that has the flag, where that is recent
    caution: str | None = None
    remedy: str | None = None
    notes: tuple[tuple[str, str], ...] = ()

    def paragraphs(self) -> list[str]:
        does, flag = self.does, self.flag
        if self.kind == "fallback":
            does = (
                "Not in the glossary; this describes its family of related passes, "
                f"{self.family}. {does}"
            )
        if flag:
            flag += f" (GCC {self.since} and later)" if self.since else ""
            flag += f". {self.caution}" if self.caution else ""
        elif self.off:
            flag = (
                f"{self.off} turns it off. It is an internal option, which a new compiler release "
                "may change."
            )
        labelled = (
            ("Slowed by", self.slow),
            ("Trades away", self.trades),
            ("Controlled by", flag),
            ("If it is slow", self.remedy),
            *self.notes,
        )
        return [does, *(f"{label}: {words}" for label, words in labelled if words)]


@cache
def table(name: str) -> dict[str, dict[str, Any]]:
    """Returns the entries of one of the glossary's TOML files."""
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@cache
def _index(source: str) -> dict[str, str]:
    """Maps each name and alias in one glossary file to the name of its entry."""
    entries = table(source).items()
    return {alias: name for name, fields in entries for alias in (name, *fields.get("also", ()))}


def compiler_of(formats: list[str]) -> str:
    """Returns which compiler's glossary fits a profile's input formats: `msvc`, `llvm` or `gcc`."""
    if formats == ["msvc"]:
        return "msvc"
    return "llvm" if all(name.startswith(("llvm", "clang")) for name in formats) else "gcc"


def explain_row(name: str, compiler: str | None = None) -> Term:
    """Returns the glossary entry for a compiler pass or phase.

    If a pass has no entry, the entry for its group of related passes is returned. Several compilers
    may use the same pass name. `compiler`, such as "gcc" or "llvm", then says which one is meant.
    """
    sources = sorted(_SOURCES, key=lambda source: source != compiler)
    for spelled in spellings(name):
        for source in sources:
            if spelled in _index(source):
                return _pass(source, _index(source)[spelled])
    return _family(plain(name), "fallback", family_of(name), compiler)


def explain_typed(name: str) -> Term:
    """Returns the glossary entry for a pass, option or column name that the user typed.

    Case is ignored unless it distinguishes two entries, as with `PRE` and `pre`.
    """
    name = " ".join(name.split())
    if (term := explain_row(name)).kind != "fallback":
        return term
    levels = {alias.lower(): level for alias, level in _index("levels").items()}
    if level := levels.get("-" + name.lower().removeprefix("-")):
        return _simple_term(level)
    if option := _index("options").get(name.lower().partition("=")[0]):
        return _simple_term(option, "options")
    folded = {alias.lower(): alias for source in _SOURCES[::-1] for alias in _index(source)}
    for spelled in spellings(name.lower()):
        for candidate in (spelled, f"{spelled}pass", f"({spelled})"):
            if candidate in folded:
                return explain_row(folded[candidate])
    if name.lower() in table("families"):
        return _family(name.lower(), "family", name.lower(), None)
    return _report_term(name) or _column_term(name) or _pass_for_option(name) or term


def _report_term(name: str) -> Term | None:
    """Returns the glossary entry for a term from another profiling tool, or None.

    `name` may be a column heading in that tool's report, the tool's name, or one of its options.
    """
    heads = {alias.lower(): head for alias, head in _index("columns").items()}
    bare = name.lower().removeprefix("---").strip("%#:- " if name.endswith("-") else "%#: ")
    bare = bare.removesuffix("/s")
    per_call = bare.partition(" ")[2] if bare.endswith("/call") else ""
    if head := heads.get(bare) or heads.get(per_call):
        return _simple_term(head, "columns")
    for tool in sorted(_index("tools"), key=len, reverse=True):
        more = "[-= ]" if len(tool) > 3 and tool.startswith("-") else "[= ]"
        if re.match(rf"-?{re.escape(tool.removeprefix('-'))}(?:$|{more})", name):
            return _simple_term(_index("tools")[tool], "tools")
    return None


def _column_term(name: str) -> Term | None:
    """Returns the glossary entry for a metric or column label of ctview's own tables, or None."""
    texts = {_as_label(term): str(text) for term, text in table("tables").items()}
    label = _as_label(name)
    bare = re.sub(r"^(?:self|total) | \(est\.\)$", "", label)
    for candidate in (label, f"({label})", bare, re.sub(r"^est\. \S+ ", "est. ", label)):
        if candidate in texts:
            return Term(candidate, "column", texts[candidate])
    return None


def _as_label(name: str) -> str:
    return name.lower().replace("_", " ")


def _pass_for_option(option: str) -> Term | None:
    """Returns the glossary entry of the pass that a compiler option enables or disables.

    If several passes match, the first in the glossary is used. Returns None if no pass matches.
    """
    terms = (_pass(source, name) for source in _COMPILERS for name in table(source))
    fitting = (t for t in terms if option in (t.flag, t.off, (t.off or "").removeprefix("-mllvm ")))
    return next(fitting, None) if option.startswith("-") else None


def close_names(name: str) -> list[str]:
    """Returns up to five glossary names that resemble or contain `name`, as suggestions."""
    wanted = name.lower()[:_LONGEST_NAME]
    sources = ("levels",) if wanted.startswith("-o") else (*_SOURCES, *_NOT_PASSES)
    names = {alias.lower(): entry for source in sources for alias, entry in _index(source).items()}
    if not wanted.startswith("-"):
        names = {_as_label(term): _as_label(term) for term in table("tables")} | names
    alike = difflib.get_close_matches(wanted, names, n=5, cutoff=0.66)
    holding = [alias for alias in names if len(wanted) > 2 and wanted in alias]
    return list(dict.fromkeys(names[alias] for alias in (*alike[:3], *holding)))[:5]


def _pass(source: str, name: str) -> Term:
    fields = {key: value for key, value in table(source)[name].items() if key != "also"}
    family = family_of(name)
    compiler = source if source in _COMPILERS else None
    if negatable := re.fullmatch(r"(-[fW])([\w-]+)", fields.get("flag", "")):
        fields.setdefault("off", f"{negatable[1]}no-{negatable[2]}")
    return Term(name, "pass", family=family, compiler=compiler, **_remedy(family, source) | fields)


def _family(name: str, kind: str, family: str, compiler: str | None) -> Term:
    fields = table("families")[family]
    return Term(
        name, kind, fields["does"], family, slow=fields["slow"], **_remedy(family, compiler)
    )


def _remedy(family: str, compiler: str | None) -> dict[str, Any]:
    fields = table("families")[family]
    return {"remedy": fields.get(compiler or "remedy", fields.get("remedy")) or None}


def _simple_term(name: str, source: str = "levels") -> Term:
    fields = table(source)[name]
    notes = tuple((label, fields[key]) for key, label in _COMPILERS.items() if key in fields)
    kind = _NOT_PASSES.get(source, "level")
    return Term(name, kind, fields["does"], trades=fields.get("trades"), notes=notes)
