"""Strips comments, literals and directives from C, C++ and C# source."""

import re

from ctview.source.syntax.c_lexer import COMMENT_OR_LITERAL, LITERAL, blanked, directive_pattern

_VERBATIM = r'@\$?"(?>[^"]|"")*+"?|""".*?(?:"""+|\Z)'
_INTERPOLATED = r'\$"(?>\{\{|\{(?>"[^"\n]{0,200}+"|[^{}"\n]){0,200}+\}|[^"\\\n]|\\.)*+"?'
_CSHARP_COMMENT_OR_LITERAL = re.compile(
    rf"//[^\n]*+|/\*.*?(?:\*/|\Z)|{_VERBATIM}|{_INTERPOLATED}|{LITERAL}", re.DOTALL
)
_DIRECTIVE = directive_pattern()


def code_only(text: str, csharp: bool) -> str:
    """Returns C, C++ or C# source without comments, literals and preprocessor directives.

    Line numbers stay the same.
    """
    pattern = _CSHARP_COMMENT_OR_LITERAL if csharp else COMMENT_OR_LITERAL
    return _without_directives(pattern.sub(_blank, text))


def _blank(match: re.Match[str]) -> str:
    if match[0] == '""' and match.string.endswith(("operator", "operator "), 0, match.start()):
        return match[0]  # part of a function's name, as in `operator""s`
    return blanked(match[0])


def _without_directives(text: str) -> str:
    """Returns the source with its preprocessor directives blanked.

    The code inside `#if` branches is kept, with two exceptions. `#if 0` blocks are removed. An
    `#elif` or `#else` branch is removed if keeping it would leave the braces unbalanced.
    """
    pieces: list[str] = []
    branches: list[tuple[int, int, str]] = []  # first piece, brace depth there, kind of branch
    depth = position = 0
    for match in _DIRECTIVE.finditer(text):
        code = text[position : match.start()]
        depth += code.count("{") - code.count("}")
        pieces.append(code + "\n" * match[0].count("\n"))
        position, word = match.end(), match[1]
        if word.startswith("if"):
            never = word == "if" and match[2].strip() in ("0", "false")
            branches.append((len(pieces), depth, "never" if never else "first"))
        elif word.startswith(("el", "endif")) and branches:
            first, depth_before, kind = branches.pop()
            if kind == "never" or (kind == "later" and depth != depth_before):
                pieces[first:] = ["\n" * sum(piece.count("\n") for piece in pieces[first:])]
                depth = depth_before
            if word != "endif":
                branches.append((len(pieces), depth, "first" if kind == "never" else "later"))
    return "".join(pieces) + text[position:]
