"""Quoted text and comments leave no trace in the marks of code."""

from collections import Counter

import pytest

from ctview.source.code_marks import code_digest, punctuation, value_mark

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


def test_a_mark_leaves_many_guesses_at_a_secret():
    passwords = Counter(value_mark(b"secret%05d" % number) for number in range(64_000))
    assert len(passwords) == 64 and min(passwords.values()) > 800
    assert value_mark(b'"hunter2"') == value_mark(b"hunter2")


def test_a_number_that_doubles_always_gets_another_mark():
    assert all(value_mark(b"%d" % n) != value_mark(b"%d" % (2 * n)) for n in range(1, 5000))
