"""Strips comments, literals and directives from C, C++ and C# source."""

import re

_COMMENT = r"//(?>[^\n\\]|\\.)*+|/\*.*?(?:\*/|\Z)"
_NOT_IN_NAME = r'(?<!operator)(?<!operator )(?<!operator")(?<!operator ")'  # of `operator""s`
_QUOTED = _NOT_IN_NAME + r""""(?>[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.){1,12}'"""
_NUMBER = r"\b\d[\w.]*+(?>'\w++)*+"  # consumed so that 1'000'000 opens no character
_RAW = r'R"(?P<tag>[^\s()\\]{0,16})\(.*?(?:\)(?P=tag)"|\Z)'
_VERBATIM = r'@\$?"(?>[^"]|"")*+"?|""".*?(?:"""+|\Z)'
_INTERPOLATED = r'\$"(?>\{\{|\{(?>"[^"\n]{0,200}+"|[^{}"\n]){0,200}+\}|[^"\\\n]|\\.)*+"?'
_C_NOISE = re.compile(rf"(?=[/R\"'\d])(?:{_COMMENT}|{_RAW}|{_NUMBER}|{_QUOTED})", re.DOTALL)
_CSHARP_NOISE = re.compile(
    rf"//[^\n]*+|/\*.*?(?:\*/|\Z)|{_VERBATIM}|{_INTERPOLATED}|{_QUOTED}", re.DOTALL
)
_DIRECTIVE = re.compile(r"^[ \t]*+#[ \t]*+(\w*+)((?>[^\n\\]|\\.)*+)", re.DOTALL | re.MULTILINE)


def code_only(text: str, csharp: bool) -> str:
    """Returns the text without comments, strings and directives. Line numbers stay the same."""
    return _without_directives((_CSHARP_NOISE if csharp else _C_NOISE).sub(_blank, text))


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if text[0].isdigit():
        return text
    return " " + "\n" * text.count("\n")


def _without_directives(text: str) -> str:
    """Keeps every branch of an #if, but for `#if 0` and those that would unbalance the braces."""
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
