import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.parsers import Input, ParseError
from ctview.parsers.call_cycles import find_cycles
from ctview.parsers.mono import parse, read_listings
from tests.support import ROOT, corpus_cases, corpus_file, edges, row, rows

FIXTURES = ROOT / "tests/parsers/fixtures/mono"
REPORT = (FIXTURES / "walk-report.txt").read_text()
DECODED = (FIXTURES / "walk-decoder.txt").read_text()
ARGUMENTS = "(int,string,System.Collections.Generic.List`1<int>)"
PING, PONG = f"Walk:Ping {ARGUMENTS}", f"Walk:Pong {ARGUMENTS}"


def load(text):
    return parse(Input.of(text.encode()))


def timed(profile):
    return [entry for entry in rows(profile, "functions") if entry["total"]]


def flagged(profile):
    notes = profile.entries.notes
    return {profile.entries.name[entry] for entry in notes if "recursion" in notes[entry]}


@pytest.mark.parametrize(("name", "expected"), corpus_cases("mprof-report"))
def test_corpus_of_mprof_report(name, expected):
    profile = parse(Input.of(corpus_file(name).read_bytes()))
    (unit,), methods = profile.units, timed(profile)
    assert profile.formats == ["mprof-report"]
    assert len(methods) == expected["method_rows"]
    assert int(unit.facts.get("calls", 0)) == (expected["total_calls"] or 0)
    assert (
        round(sum(method["self"]["wall"] for method in methods) * 1000) == expected["self_ms_sum"]
    )
    hits = sum(entry["self"].get("samples", 0) for entry in rows(profile, "functions"))
    assert hits == unit.total.get("samples", 0) == expected["sample_hits"]
    assert len(profile.warnings) == bool(methods)
    if first := expected["first_row"]:
        assert (methods[0]["name"], methods[0]["count"]) == (first["name"], first["calls"])
        assert methods[0]["total"] == {"wall": first["total_ms"] / 1000}
        assert methods[0]["self"] == {"wall": first["self_ms"] / 1000}


@pytest.mark.parametrize(("name", "expected"), corpus_cases("mprof-decoder"))
def test_corpus_of_mprof_decoder(name, expected):
    source = Input.of(corpus_file(name).read_bytes())
    profile, first = parse(source), expected["first_row"]
    assert (profile.formats, profile.total) == (["mprof-decoder"], {})
    assert (len(timed(profile)), len(profile.edges)) == (expected["rows"], expected["caller_lines"])
    for wanted in (first, expected["wrapped_row"]):
        found = row(profile, "functions", wanted["name"])
        assert (found["self"], found["total"]) == ({}, {"wall": wanted["seconds"]})
        assert found["count"] == wanted["calls"]
    assert timed(profile)[0]["name"] == first["name"]
    assert first["name"] in flagged(profile)
    assert sum(callee == first["name"] for _, callee in edges(profile)) == first["callers"]
    (listing,) = read_listings(source, lambda *warning: pytest.fail(str(warning)))
    assert listing.methods[0].percent == first["percent"]
    assert "incomplete" in profile.warnings[-1]


def test_the_last_frame_is_the_caller_and_allocations_are_not_calls():
    profile = load(REPORT)
    callers = {a: edge["count"] for (a, b), edge in edges(profile).items() if b == PING}
    assert callers == {PONG: 40, "Walk:Main ()": 10}
    assert edges(profile)[PING, PONG]["count"] == 40
    assert len(timed(profile)) == 6


def test_calls_and_samples_of_one_run_share_rows():
    profile = load(REPORT)
    assert profile.total == {"wall": 0.139, "samples": 20}
    assert row(profile, "functions", "Walk:Spin (int)")["self"] == {"wall": 0.136, "samples": 9}


@pytest.mark.parametrize("traces", [True, False])
def test_inflated_totals_are_kept_and_flagged(traces):
    kept = (line for line in REPORT.splitlines(True) if traces or not line.startswith("\t"))
    profile = load("".join(kept))
    assert row(profile, "functions", PING)["total"] == {"wall": 0.561}
    assert flagged(profile) == {PING, PONG}
    (warning,) = profile.warnings
    assert "2 of 6 methods" in warning


def test_the_run_is_as_long_as_a_method_called_once():
    profile = load("90 1 1 A:Main ()\n80 60 7 A:Work (int)\nTotal calls: 900\n")
    assert (profile.total, profile.warnings) == ({"wall": 0.09}, [])


def test_a_trace_that_breaks_off_names_no_caller():
    profile = load(REPORT[: REPORT.index(f"\t\t{PONG}")])
    assert not edges(profile)
    assert "trace" in profile.warnings[0]


def test_native_samples_lose_their_library_to_a_note():
    profile = load("Hits % Method name\n7 70.00 _Z1fi      in /lib/a.so\n3 30.00 /lib/b.so\n")
    assert [entry["name"] for entry in rows(profile, "functions")] == ["f(int)", "/lib/b.so"]
    assert profile.entries.notes == {0: "In /lib/a.so."}


def test_a_whole_decoder_report_gives_only_time_and_samples():
    profile = load(DECODED)
    assert [method["total"]["wall"] for method in timed(profile)] == [
        0.56,
        0.48,
        0.15,
        0.13,
        0.013333,
    ]
    assert [method["count"] for method in timed(profile)] == [50, 40, None, 50, 1]
    assert profile.total == {"samples": 20}
    assert row(profile, "functions", "Walk.Spin (int)")["self"] == {"samples": 15}
    sampled = edges(profile)["Walk.Main ()", "Walk.Spin (int)"]
    assert sampled == {"total": {"samples": 15}, "count": None}
    assert (len(flagged(profile)), len(profile.warnings)) == (2, 1)


def test_callers_after_an_elision_are_not_given_to_the_row_above():
    profile = load("60.00% (0.600000s) A.F ()\n2 calls from A.G ()\n[...]\n9 calls from A.H ()\n")
    assert edges(profile) == {("A.G ()", "A.F ()"): {"total": {}, "count": 2}}
    assert row(profile, "functions", "A.G ()")["total"] == {}
    assert profile.warnings[0] == "input:4: skipped Mono callers whose method is missing"


@pytest.mark.parametrize(
    "text", [REPORT, DECODED, "99.99% (0.600000s) A.F ()\n", "9 9 1 A:Main ()\n"]
)
def test_each_listing_in_a_mail_is_a_unit(text):
    assert len(load(f"Five levels:\n{text}\nAnd six:\n{text}\nThanks\n").units) == 2


def test_a_report_without_times_says_how_to_record_them():
    with pytest.raises(ParseError, match="log:calls"):
        load(REPORT[: REPORT.index("Statistical")])


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14))
def test_cycles_agree_with_the_transitive_closure(calls):
    reach = set(calls)
    for _ in range(3):
        reach |= {(a, d) for a, b in reach for c, d in reach if b == c}
    assert set(find_cycles(calls, self_calls=True)) == {a for a, b in reach if a == b}
    cycles = find_cycles(calls)
    together = {(a, b) for a in cycles for b in cycles if a != b and cycles[a] == cycles[b]}
    assert together == {(a, b) for a, b in reach if a != b and (b, a) in reach}
    assert set(cycles) == {a for a, _ in together}


def test_a_caller_cut_before_its_wrapped_arguments_is_skipped():
    profile = load("99.99% (0.600000s) A.F ()\n2 calls from A.G\n(int,")
    assert (edges(profile), profile.warnings) == (
        {},
        ["input:2: skipped a Mono row that is cut short"],
    )


@pytest.mark.parametrize(("unresolved", "is_cut"), [("12 (12.0%)", False), ("0 ( 0.0%)", True)])
def test_unresolved_hits_have_no_rows_and_are_not_missed(unresolved, is_cut):
    text = (
        "Statistical samples summary\n\tUnmanaged hits: 12 (12.0%)\n\tManaged hits: 88 (88.0%)\n"
        f"\tUnresolved hits: {unresolved}\n\t Hits % Method name\n\t 88 88.00 Walk:Spin (int)\n"
    )
    profile = parse(Input.of(text.encode()))
    assert (profile.total, bool(profile.warnings)) == ({"samples": 100}, is_cut)
