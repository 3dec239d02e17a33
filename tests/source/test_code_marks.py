"""Quoted text and comments leave no trace in the marks of code."""

import pytest

from ctview.source.code_marks import code_digest, punctuation

QUOTED = [
    rb'"a;b"',
    rb'"a\";b"',
    rb'"a\\"',
    b'"a\\\n;b"',
    rb'''"it's; ';'"''',
    b'R"x(a)";\n"b)x"',
    rb"';'",
    rb"""'"'""",
    rb"""'\"'""",
    rb"'\''",
]


@pytest.mark.parametrize("first", QUOTED)
@pytest.mark.parametrize("second", QUOTED)
def test_only_the_code_between_literals_counts(first, second):
    text = b"f(%s, [%s]); /* a * b **/" % (first, second)
    assert punctuation(b'# 1 "a-b.c"\n' + text.partition(b" /*")[0]) == b"(,[]);"
    bare = b"f(%s, [%s]);" % (b"R " * first.startswith(b"R"), b"R " * second.startswith(b"R"))
    assert code_digest(text) == code_digest(bare.replace(b"(,", b"( ,").replace(b"[]", b"[ ]"))


def test_a_string_right_after_an_apostrophe_stays_out_of_the_digest():
    assert code_digest(b"""PAIR('a'"secret")""") == code_digest(b"""PAIR('a'"other")""")
