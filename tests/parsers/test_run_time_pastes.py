"""perf, folded stacks and callgrind, as people paste, cut and damage them."""

import re
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.parsers.registry import BUILT_IN
from tests.support import rows

FIXTURES = Path(__file__).parent / "fixtures"
TEXTS = {
    "perf-script": (FIXTURES / "perf" / "script.txt").read_text(),
    "perf-report": (FIXTURES / "perf" / "report.txt").read_text(),
    "callgrind": (FIXTURES / "callgrind" / "walk.txt").read_text(),
    "folded": "app 2\napp;main;f(int, int) 30\napp;main;g 12\napp;main;g;g 7\n",
}
PASTES = {
    "collapsed": lambda text: re.sub(r"[ \t]+", " ", text),
    "indented": lambda text: textwrap.indent(text, "    "),
    "tabbed": lambda text: textwrap.indent(text, "\t"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "no final newline": str.rstrip,
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d+[%:])", ",", text),
    "quoted": lambda text: textwrap.indent(text, "> ").replace("\n", "\r\n"),
    "in a mail": lambda text: f"Hello, see page 12 first:\n\n{text}\nadd more (please) by May 3\n",
}


def seen(text, name=None):
    (profile,) = read(Input.of(text.encode()), name)
    functions, lines = (
        sorted(({**entry, "id": None} for entry in rows(profile, view)), key=repr)
        for view in ("functions", "lines")
    )
    return profile.total, functions, lines, profile.warnings


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("name", TEXTS)
def test_a_paste_gives_the_clean_result(name, paste):
    assert seen(PASTES[paste](TEXTS[name])) == seen(TEXTS[name])


@pytest.mark.parametrize("width", [72, 76])
@pytest.mark.parametrize("name", ["perf-script", "perf-report"])
def test_lines_wrapped_by_a_mailer(name, width):
    lines = (textwrap.fill(line, width) for line in TEXTS[name].split("\n"))
    assert seen("\n".join(lines)) == seen(TEXTS[name])


@pytest.mark.parametrize("name", TEXTS)
def test_a_cut_text_never_shows_more(name):
    text = TEXTS[name]
    whole = seen(text)[0]
    for end in range(len(text)):
        with suppress(ParseError):
            total, functions, _, warnings = seen(text[:end], name)
            assert all(value <= whole[metric] for metric, value in total.items())
            if name in ("callgrind", "perf-report") and not any("cut" in w for w in warnings):
                for metric, value in whole.items():
                    assert sum(entry["self"][metric] for entry in functions) == value


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(sorted(TEXTS)),
    st.integers(0, 700),
    st.integers(0, 30),
    st.text(max_size=5) | st.sampled_from(["9" * 5000, "nan", "-", "\n", "٣", "'", "events:\n"]),
)
def test_damage_gives_a_profile_or_a_parse_error(name, start, length, insert):
    text = TEXTS[name]
    start %= len(text)
    with suppress(ParseError):
        total = seen(text[:start] + insert + text[start + length :], name)[0]
        assert all(0 <= value < 1e30 for value in total.values())


def test_no_other_format_is_claimed(whole_corpus):
    ours = [parser for parser in BUILT_IN if parser.name in TEXTS]
    for name, text, _ in whole_corpus:
        if name.split("/")[0] not in ("perf", *TEXTS):
            assert [p.name for p in ours if p.detect(text)] == [], name
