"""Every reader of C text agrees on what is code, on random files whose parts are known."""

import random
import re

import pytest

from ctview.source.syntax.c_lexer import without_comments
from ctview.source.syntax.includes import include_line, include_lines
from ctview.source.syntax.strip_comments import code_only
from ctview.tune.checks.unit_text import words_in
from ctview.tune.include_edits.possible_includes import FileNames

# `quoted` is only ever in a literal, and `remark` in a comment.
LITERALS = [
    '"quoted"',
    '"// quoted"',
    '"/* quoted"',
    r'"quoted\" /*"',
    r'"quoted\\"',
    '"it\'s quoted"',
    '"a \\\n quoted"',
    'R"(quoted " /*)"',
    'u8R"x(quoted)" \n // )x"',
    'PRIxPTR"(quoted) "',  # not a raw string
    "'\"'",
    r"'\''",
    r"'\033','" + "\"'",
    "1'000'000",
    "0xF'FF,'\"'",
]
COMMENTS = [
    "/* remark */",
    "/**/",
    '/* " remark **/',
    "/* it's \n#include <remark.h>\n */",
    "// remark /*\n",
    '// " remark\n',
    "// remark \\\n#include <remark.h>\n",
    "// remark \\\r\n remark\n",
]


def random_file(dice):
    """Returns the text, the identifiers of its code, and {line number: header}."""
    text, names, includes = "", set(), {}
    for number in range(dice.randint(1, 12)):
        names.add(name := f"name{number}")
        text += name + dice.choice([" " + dice.choice(LITERALS) + " ", dice.choice(COMMENTS), ";"])
        if dice.random() < 0.3:
            includes[text.count("\n") + 2] = f"<{number}.h>"
            text += f"\n # include <{number}.h>\n"
    return text, names, includes


def names_in(words):
    return {word for word in words if re.fullmatch(r"name\d+|quoted|remark", word)}


@pytest.mark.parametrize("seed", range(4))
def test_all_readers_find_the_code_and_nothing_else(tmp_path, seed):
    dice = random.Random(seed)
    for number in range(100):
        text, names, includes = random_file(dice)
        (path := tmp_path / f"{number}.c").write_bytes(text.encode())
        code = code_only(text, csharp=False)
        assert names_in(re.findall(r"\w+", code)) == names, text
        assert code.count("\n") == without_comments(text).count("\n") == text.count("\n"), text
        assert without_comments(text).count("quoted") == text.count("quoted"), text
        assert {line.line: line.spelling for line in include_lines(text)} == includes, text
        assert include_line(text.split("\n"), "/usr/remark.h") is None, text
        assert names_in(words_in(str(path))) - {"quoted"} == names, text
        assert names_in(FileNames(str(path)).names) == names, text
        assert FileNames(str(path)).includes == list(includes.values()), text
