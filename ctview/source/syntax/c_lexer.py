"""Defines the regular expressions for C and C++ comments, literals, directives and line markers.

Code that must scan a file in a single pass builds its own regular expression from these patterns.
"""

import re

_REST_OF_LINE = r"(?>[^\n\\]++|\\\r?\n?)*+"  # a backslash before the newline continues the line
_AFTER_RAW_PREFIX = r'(?:(?<=\bR")|(?<=\b[LuU]R")|(?<=\bu8R"))'
_CHARACTER = r"(?:[^'\\\n]|\\.)"

# Every alternative starts with a fixed character, which makes searching several times faster.
COMMENT = rf"//{_REST_OF_LINE}|/\*[^*]*+(?>\*(?!/)[^*]*+)*+(?:\*/)?"
# What follows a string's opening quote. An unterminated string ends with its line, or if it is a
# raw string, with the file.
REST_OF_STRING = (
    rf'(?:{_AFTER_RAW_PREFIX}(?P<tag>[^\s()\\"]{{0,16}})\((?s:.*?)(?:\)(?P=tag)"|\Z)'
    r'|(?>[^"\\\n]++|\\\r\n|\\(?s:.))*+"?)'
)
SHORT_CHARACTER = rf"'{_CHARACTER}'"  # such as 'a' or '\n'
# Such as '\x41' or 'RIFF'. After a digit, an apostrophe is a digit separator, as in 1'000'000.
_LONG_CHARACTER = rf"'(?:(?<![\da-fA-F]')|(?=\\)){_CHARACTER}{{2,12}}'"
LITERAL = rf'"{REST_OF_STRING}|{SHORT_CHARACTER}|{_LONG_CHARACTER}'
COMMENT_OR_LITERAL = re.compile(f"{COMMENT}|{LITERAL}", re.ASCII)

DIRECTIVE_START = r"[ \t]*+#[ \t]*+"
# What follows the `#` of a line marker in preprocessor output: the line number, the escaped file
# name, and ` 1` or ` 2` where the preprocessor enters a file or returns to one.
LINE_MARKER = rb'(\d+) "([^"\\\n]*+(?>\\.[^"\\\n]*+)*+)"( [12])?'


def directive_pattern(names: str = r"\w*+") -> re.Pattern[str]:
    """Returns a regular expression for the preprocessor directives with the given names.

    `names` is a pattern such as `if|else`. Group 1 is the directive's name, and group 2 is the
    rest of its line, including continuation lines. Remove comments from the text before searching.
    """
    pattern = rf"^{DIRECTIVE_START}({names})(?!\w)[ \t]*+({_REST_OF_LINE})"
    return re.compile(pattern, re.MULTILINE | re.ASCII)


def blanked(text: str) -> str:
    """Returns whitespace to replace `text` with: one space, and as many newlines as `text` has.

    The code that follows thus keeps its line numbers.
    """
    return " " + "\n" * text.count("\n")


def without_comments(text: str) -> str:
    """Returns C or C++ source with each comment blanked. Literals and line numbers are kept."""
    return COMMENT_OR_LITERAL.sub(
        lambda match: blanked(match[0]) if match[0][0] == "/" else match[0], text
    )
