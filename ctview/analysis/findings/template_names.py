"""Finds the class for which an `extern template` declaration can be written from a name alone."""

import re

_SPELLABLE = re.compile(r"[A-Za-z]\w*(?:::\w+)*<[\w:<>, *&-]+>", re.ASCII)
_PLAIN_MEMBER = re.compile(r"(?:::~?\w+)+|::operator ?(?:\W{1,3}| (?:bool|new|delete))")
_INLINE_NAMESPACE = re.compile(r"(?<=\bstd::)__(?:cxx11|\d|ndk1)::")
# A library's private names, and names of what has none.
_PRIVATE = re.compile(r"\b_[_A-Z]|[<, :]<|\b(?:lambda|anonymous|unnamed)\b")
# The library instantiates these itself, or some member cannot be instantiated with these.
_NO_USE = re.compile(r"std::(?:basic_|chrono::|.*\bstd::unique_ptr<)")


def class_of_member(instantiation: str) -> str | None:
    """Returns `Box<int>` for `Box<int>::open`, if any unit can spell that class.

    It returns None for a function template, whose declaration needs its parameters, for a member
    template, which its class's declaration does not cover, and for a class, whose layout every
    unit needs anyway.
    """
    name, depth = _INLINE_NAMESPACE.sub("", instantiation), 0
    for bracket in re.finditer("[<>]", name):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            owner, member = name[: bracket.end()], name[bracket.end() :]
            is_public = _SPELLABLE.fullmatch(owner) and not _PRIVATE.search(owner)
            is_useful = _PLAIN_MEMBER.fullmatch(member) and not _NO_USE.match(owner)
            return owner if is_public and is_useful else None
    return None
