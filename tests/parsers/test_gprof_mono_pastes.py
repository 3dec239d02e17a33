"""What pasting, mailing and cutting do to gprof's and Mono's reports."""

import re
import subprocess
import textwrap
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.parsers import Input, ParseError
from ctview.parsers.registry import BUILT_IN
from tests.support import ROOT, corpus_cases, corpus_file, edges, need_tool, rows

PARSERS = {parser.name: parser for parser in BUILT_IN if "prof" in parser.name}
FIXTURES = ROOT / "tests/parsers/fixtures"
OWN = {
    "gprof/walk.txt": "gprof",
    "gprof/walk-lines.txt": "gprof",
    "gprof/walk-bsd.txt": "gprof",
    "mono/walk-report.txt": "mprof-report",
    "mono/walk-decoder.txt": "mprof-decoder",
}


def wrap(text, width):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return "".join(textwrap.fill(line, width, **options) + "\n" for line in text.split("\n"))


PASTES = {
    "collapsed": lambda text: re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", text)),
    "tabs": lambda text: re.sub(r"  +", "\t", text),
    "indented": lambda text: textwrap.indent(text, "    "),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "commas": lambda text: re.sub(r"(?<=\d)\.(?=\d+[ %s])", ",", text),
    "wrapped": lambda text: wrap(text, 72),
    "wrapped-narrow": lambda text: wrap(text, 66),
    "no-final-newline": str.rstrip,
    "in-prose": lambda text: f"Hello, 2 questions (see [1]):\n{text}\nIs a < b (or not)?\nThanks\n",
}


def outcome(format, text):
    assert PARSERS[format].detect(text)
    profile = PARSERS[format].parse(Input.of(text.encode()))
    views = {view: rows(profile, view) for view in profile.views}
    warnings = [warning.split(": ", 1)[1] for warning in profile.warnings]
    return profile.units, views, edges(profile), profile.entries.notes, warnings


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("name", OWN)
def test_a_paste_gives_the_clean_result(name, paste):
    text = (FIXTURES / name).read_text()
    assert outcome(OWN[name], PASTES[paste](text)) == outcome(OWN[name], text)


@pytest.mark.parametrize(("name", "expected"), corpus_cases(*PARSERS))
def test_pastes_of_the_corpus(name, expected):
    text = corpus_file(name).read_text()
    clean = outcome(expected["format"], text)
    for paste, change in PASTES.items():
        assert outcome(expected["format"], change(text)) == clean, paste


@pytest.mark.real_tools
@pytest.mark.parametrize("width", [66, 72, 78])
def test_template_names_wrapped_before_a_bracket(tmp_path, width):
    (tmp_path / "a.cc").write_text(
        "#include <vector>\nint main() { std::vector<std::vector<int>> v(2); v[1].push_back(1); }"
    )
    subprocess.run([need_tool("g++"), "-pg", "a.cc"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    text = subprocess.check_output([need_tool("gprof")], cwd=tmp_path, text=True)

    def numbers(text):
        functions = outcome("gprof", text)[1]["functions"]
        return [(re.sub("[> ]", "", f["name"]), f["self"], f["count"]) for f in functions]

    def quote(text):
        return textwrap.indent(text, "> ", lambda line: True)

    wrapped = wrap(text, width)
    assert "\n>" in wrapped
    assert outcome("gprof", wrapped) == outcome("gprof", text)
    assert outcome("gprof", quote(wrapped)) == outcome("gprof", text)
    assert outcome("gprof", f"> Is vector<int slow?\n{wrapped}") == outcome("gprof", text)

    wrapped_after_quoting = wrap(quote(text), width)
    assert numbers(wrapped_after_quoting) == numbers(text)
    assert "lost a `>`" in outcome("gprof", wrapped_after_quoting)[-1][0]


def test_each_parser_claims_only_its_own_files(whole_corpus):
    for name, text, expected in whole_corpus:
        claims = [parser.name for parser in PARSERS.values() if parser.detect(text)]
        assert claims == ([expected["format"]] if expected["format"] in PARSERS else []), name


@pytest.mark.parametrize("name", OWN)
def test_the_other_reports_in_a_text_are_left_alone(name):
    texts = {path: (FIXTURES / path).read_text() for path in OWN}
    others = "".join(text for path, text in texts.items() if path[:4] != name[:4])
    assert outcome(OWN[name], others + texts[name] + others) == outcome(OWN[name], texts[name])


def self_costs(profile, metric):
    return sum(entry["self"].get(metric, 0) for entry in rows(profile, "functions"))


@pytest.mark.parametrize("name", OWN)
@given(st.data())
def test_a_cut_report_has_no_more_than_the_whole(name, data):
    content, parse = (FIXTURES / name).read_bytes(), PARSERS[OWN[name]].parse
    whole = parse(Input.of(content))
    try:
        cut = parse(Input.of(content[: data.draw(st.integers(0, len(content)))]))
    except ParseError:
        return
    for metric, total in cut.total.items():
        assert total <= whole.total[metric]
        assert self_costs(cut, metric) <= self_costs(whole, metric) + 1e-9
        if self_costs(cut, metric) < 0.9 * self_costs(whole, metric):
            assert cut.warnings
    calls = {pair for pair, edge in edges(cut).items() if edge["count"]}
    assert calls <= set(edges(whole))


JUNK = ["", "9" * 400, "٣", "nan", "inf", "0", "0.00", "\n", "(", ")", "[1]", "<cycle 9>", "-----"]


@pytest.mark.parametrize("name", OWN)
@given(st.lists(st.tuples(st.integers(0, 10_000), st.sampled_from(JUNK)), max_size=40))
def test_damage_gives_a_profile_or_a_parse_error(name, changes):
    words = re.split(r"(\s+)", (FIXTURES / name).read_text())
    for position, junk in changes:
        words[position % len(words)] = junk
    with suppress(ParseError):
        profile = PARSERS[OWN[name]].parse(Input.of("".join(words).encode()))
        assert all(0 <= total < 1e30 for total in profile.total.values())
