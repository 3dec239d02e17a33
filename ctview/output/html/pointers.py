"""Takes the pointers to ctview's keys and options out of prose, as a page's reader has neither.

Saved profiles hold their warnings as text, so this cannot be done where the prose is written.
"""

import re

_OPTIONS = "top|hidden|metric|view|source|map|binary|thread|process|during|pause|own|old|new"
_POINTER = re.compile(
    rf"(?<![\w-])--(?:{_OPTIONS})(?![\w=-])"
    # `record`, `tune` and `bisect` stay: they need the project, and not the profile.
    r"|(?:^|`)ctview (?:why|source|report|explain|open|attach|PID|\d+)\b"
    r"|\bthe key \w\b|\b(?:with|[Pp]ress) Enter\b|\bOpen the row\b"
)
_ASIDE = re.compile(r" \([^()]*\)")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z`])")
_BEFORE_CLAUSE = re.compile(r"(?=[;:] )")


def is_pointer(text: str) -> bool:
    """Says whether text names a key, or a command or option that needs the profile."""
    return bool(_POINTER.search(text))


def without_pointers(text: str) -> str:
    """Returns prose without the asides and clauses that hold a pointer. It may be empty."""
    text = _ASIDE.sub(lambda aside: "" if is_pointer(aside[0]) else aside[0], text)
    sentences = []
    for sentence in _BETWEEN_SENTENCES.split(text):
        clauses = _BEFORE_CLAUSE.split(sentence)
        kept = "".join(clause for clause in clauses if not is_pointer(clause))
        if kept == sentence:
            sentences.append(sentence)
        elif not is_pointer(clauses[0]):
            sentences.append(kept.removesuffix(".") + ".")
    return " ".join(sentences)
