from math import nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.analysis.tables.sheet import unique_names
from ctview.analysis.tables.shorten import shorten
from ctview.analysis.tables.sort_and_search import ranked
from ctview.model.builder import ProfileBuilder
from ctview.model.display import printable, quantity
from ctview.model.timeline import MINOR_RATE, Timeline


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        (34.96, "seconds", "34.96 s"),
        (0.0032, "seconds", "3.2 ms"),
        (0.00099999, "seconds", "1 ms"),
        (0, "seconds", "0 s"),
        (411 << 20, "bytes", "411 MiB"),
        (-2048, "bytes", "-2.0 KiB"),
        (1603130, "count", "1,603,130"),
        (nan, "count", ""),
    ],
)
def test_quantities(value, unit, shown):
    assert quantity(value, unit) == shown


@given(st.text())
def test_printable_text_holds_no_controls(text):
    assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in printable(text))


@given(st.text("ab:<>(), /·›", max_size=80), st.integers(1, 60))
def test_a_shortened_name_fits(name, width):
    assert len(shorten(name, width)) <= width


def test_a_long_name_loses_the_middle_of_its_arguments():
    name = "std::vector<std::pair<std::string, std::vector<int, std::allocator<int>>>>::push_back()"
    short = shorten(name, 44)
    assert short.startswith("std::vector<pair<")
    assert short.endswith(">::push_back()")
    assert shorten("/usr/include/c++/12/bits/stl_vector.h", 20).endswith("/bits/stl_vector.h")


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (
            "void std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"
            "::_M_construct<char const*>(char const*, char const*, std::forward_iterator_tag)",
            "std::basic_string<…>::_M_construct<…>(…)",
        ),
        ("std::enable_if<is_thing<T>::value, T>::type const& pick<int>(int)", "pick<int>(int)"),
        ("unsigned long long* Arena::operator new<int>(size)", "Arena::operator new<int>(size)"),
        ("decltype (std::declval<A>() + 1) std::__1::add<A>(A)", "std::add<A>(A)"),
        ("(anonymous namespace)::name[abi:cxx11](int, int)", "name(int, int)"),
        ("non-virtual thunk to Shape::draw(Canvas&, int)", "non-virtual thunk to Shape::draw(…)"),
        ("project::detail::parsing::Tokenizer<char>::next_token()", "…Tokenizer<…>::next_token()"),
    ],
)
def test_a_long_name_loses_what_says_least_first(name, short):
    assert shorten(name, len(name)) == name
    assert shorten(name, len(short) + 1) == short


def test_namesakes_are_told_apart_by_as_little_of_their_place_as_will_do():
    builder = ProfileBuilder("gprof")
    places = {
        ("init", "/p/a.c", 1): "init · a.c",
        ("init", "/p/b.c", 2): "init · b.c",
        ("swap", "/p/a.c", 5): "swap · a.c:5",
        ("swap", "/p/a.c", 9): "swap · a.c:9",
        ("main", "/p/x/m.c", 1): "main · x/m.c",
        ("main", "/p/y/m.c", 1): "main · y/m.c",
        ("alone", "/p/a.c", 3): "alone",
    }
    rows = [builder.entry("functions", name, file=file, line=line) for name, file, line in places]
    assert unique_names(builder.build().entries, rows) == list(places.values())


def test_a_shortened_namesake_keeps_its_place():
    name = "__static_initialization_and_destruction_0(int, int) · parser.cc"
    assert shorten(name, 36) == "__static_initial…on_0(…) · parser.cc"


@pytest.mark.parametrize("repeats", [1, 10_000])
@pytest.mark.parametrize("descending", [True, False])
def test_unknown_values_rank_last(repeats, descending):
    values = [2.0, nan, 3.0, 1.0] * repeats
    order = [values[row] for row in ranked(values, descending=descending)][::repeats]
    assert order[:3] == sorted([1, 2, 3], reverse=descending)


def test_one_burst_survives_any_zoom_and_a_gap_stays_empty():
    timeline = Timeline(1, "x")
    for second in [*range(1, 5001), *range(8001, 10_001)]:
        timeline.append(second, {MINOR_RATE: 900 if second == 1234 else 0})
    peaks = timeline.peaks(MINOR_RATE, 0, 10_000, 10)
    assert peaks[:5] == [0, 900, 0, 0, 0]
    assert peaks[6] != peaks[6]


def test_no_part_of_a_number_is_left_by_a_cut():
    assert shorten("obmalloc.c:1003", 11) == "…loc.c:1003"
    assert shorten("obmalloc.c:1003", 4) == "…"


def test_a_shortened_chain_keeps_both_ends():
    chain = "66 files › Matcher › std::unique_ptr › … › std::is_constructible"
    assert shorten(chain, 46) == "66 files › Matcher › … › std::is_constructible"
    assert shorten(chain, 32) == "66 files › … › is_constructible"
