import gzip
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.analysis.findings import findings
from ctview.analysis.glossary.terms import explain_row
from ctview.analysis.summary import summarize
from ctview.load.detect import read
from ctview.load.files import load
from ctview.model.errors import ParseError
from ctview.model.validation import first_fault
from ctview.parsers.input import Input
from tests.forms import with_decimal_commas
from tests.parsers.traces import span as traced
from tests.support import ROOT, row, rows

TABLE = (Path(__file__).parent / "fixtures/nvcc/times.csv").read_text()
TRACE = gzip.decompress((ROOT / "samples/nvcc/blur.json.gz").read_bytes())
SPANS = [event for event in json.loads(TRACE)["traceEvents"] if event.get("ph") == "X"]
HEADING, *STEPS = TABLE.splitlines(keepends=True)
CELLS = [[cell.strip() for cell in line.split(",")] for line in TABLE.splitlines()]


def parsed(data):
    (profile,) = read(Input.of(data.encode() if isinstance(data, str) else data))
    assert first_fault(profile) is None
    return profile


def times(profile, view, cost="total"):
    return {found["name"]: found[cost]["wall"] for found in rows(profile, view)}


def seconds_in(name, containing=""):
    chosen = (
        span for span in SPANS if span["name"] == name and containing in str(span.get("args"))
    )
    return sum(span["dur"] for span in chosen) / 1e6


def test_the_table_gives_each_architecture_its_phases():
    profile = parsed(TABLE)
    milliseconds = [float(cells[6]) for cells in CELLS[1:]]
    names = ["gcc (preprocessing 4)", "cudafe++"]
    for number in (80, 90):
        names += f"gcc (preprocessing 1) [compute_{number}]", f"cicc [compute_{number}]"
        names.append(f"ptxas [sm_{number}]")
    names += "fatbinary", "gcc (compiling)", "nvcc (driver)"
    expected = {name: time / 1000 for name, time in zip(names, milliseconds, strict=True)}
    assert times(profile, "phases") == pytest.approx(expected)
    assert times(profile, "files") == pytest.approx({"blur.cu": sum(milliseconds) / 1000})
    assert (profile.formats, profile.warnings) == (["nvcc-time"], [])


def resaved(separator, number=str, quote=""):
    lines = [CELLS[0], *([*cells[:6], number(cells[6]), cells[7]] for cells in CELLS[1:])]
    return "".join(separator.join(quote + c + quote for c in line) + "\r\n" for line in lines)


@pytest.mark.parametrize(
    "saved",
    [
        "".join(STEPS),
        with_decimal_commas(TABLE),
        TABLE.replace(HEADING, HEADING.upper()).replace("\n", ",\n"),
        resaved(","),
        resaved("\t"),
        resaved(",", lambda time: f"{float(time):,.4f}", '"'),
        resaved(";", lambda time: time.replace(".", ",")),
    ],
)
def test_the_table_as_people_save_it(saved):
    profile = parsed(saved)
    assert times(profile, "phases") == times(parsed(TABLE), "phases")
    assert not profile.warnings


def test_compiles_that_share_a_table_stay_apart():
    other = [step.replace("tmpxft_0", "tmpxft_f") for step in STEPS]
    side_by_side = [step for pair in zip(STEPS[:-2], other[:-2], strict=True) for step in pair]
    assert len(parsed("".join([HEADING, *side_by_side, *STEPS[-2:], *other[-2:]])).units) == 2
    twice = parsed("".join([HEADING, *STEPS, *STEPS]))
    assert [unit.total for unit in twice.units] == [parsed(TABLE).total] * 2


@pytest.mark.parametrize("data", ["".join([HEADING, *STEPS[:4]]), TABLE[:-150], TRACE[:300_000]])
def test_a_report_that_ends_early_is_partial(data):
    profile = parsed(data)
    assert len(profile.warnings) == 1
    assert "wall" in profile.units[0].partial


def test_the_trace_agrees_with_its_spans():
    profile = parsed(TRACE)
    first, last = min(span["ts"] for span in SPANS), max(span["ts"] + span["dur"] for span in SPANS)
    wall = pytest.approx((last - first) / 1e6, abs=0.001)  # the tools' clocks overlap a little
    assert profile.total["wall"] == wall
    assert sum(times(profile, "phases").values()) == wall
    assert sum(times(profile, "passes", "self").values()) == wall
    assert times(profile, "passes")["NVVM Optimizer"] == pytest.approx(seconds_in("NVVM Optimizer"))
    assert times(profile, "phases")["ptxas [sm_90]"] == seconds_in("Total PTXAS Time", "compute_90")
    header = row(profile, "headers", "stencil.cuh")
    assert header["total"]["wall"] == pytest.approx(seconds_in("Processing Header File", "stencil"))
    assert header["count"] == 2  # once for each architecture
    assert row(profile, "templates", "Cells")["count"] == 16
    assert row(profile, "instantiations", "Cells<8>")["count"] == 2
    functions = times(profile, "functions")
    assert max(functions, key=functions.get) == "void box_blur<8>(float const*, float*, int, int)"
    assert (profile.formats, profile.warnings) == (["nvcc-time-trace"], [])


def test_the_trace_and_the_table_of_one_compile_agree():
    in_table, in_trace = times(parsed(TABLE), "phases"), times(parsed(TRACE), "phases")
    assert in_table.keys() ^ in_trace.keys() == {"nvcc (driver)", "(unaccounted)"}
    assert sum(in_trace.values()) == pytest.approx(sum(in_table.values()), abs=0.005)


def test_a_reformatted_trace_reads_the_same():
    saved = json.dumps(json.loads(TRACE), indent=2, sort_keys=True).encode("utf-16")
    assert times(parsed(saved), "headers") == times(parsed(TRACE), "headers")


def test_a_trace_is_not_added_to_its_ninja_job(tmp_path):
    (tmp_path / "blur.cu.o.json").write_bytes(TRACE)
    (tmp_path / ".ninja_log").write_text(
        "# ninja log v5\n0\t4000\t0\tblur.cu.o\t1111111111111111\n"
    )
    assert len(load([str(tmp_path)]).units) == 1
    assert load([str(tmp_path)]).total == {"wall": parsed(TRACE).total["wall"], "job_wall": 4}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from([TABLE.encode(), TRACE[:6000]]), st.integers(0, 6000), st.binary(max_size=4))
def test_any_damage_gives_a_profile_or_a_message(data, at, junk):
    at %= len(data)
    with suppress(ParseError):
        for profile in read(Input.of(data[:at] + junk + data[at + 2 :])):
            assert first_fault(profile) is None


def test_every_phase_and_pass_is_in_the_glossary():
    names = [*times(parsed(TABLE), "phases"), *times(parsed(TRACE), "passes")]
    assert [name for name in names if explain_row(name).kind != "pass"] == []


def test_the_advice_is_for_nvcc():
    assert "--fdevice-time-trace" in findings(parsed(TABLE))[0].action
    assert "-O1" not in str(findings(parsed(TRACE)))


def test_a_trace_of_nvrtc_is_not_taken_for_clangs():
    events = [traced("OptFunction", 5, 10, "_Z1kPi"), traced("NVVM Optimizer", 0, 20)]
    profile = parsed(json.dumps({"otherData": {"isNVRTC": 1}, "traceEvents": events}))
    assert times(profile, "functions") == {"k(int*)": 1e-5}


def test_a_source_that_was_compiled_twice_is_the_whole_build():
    profile = parsed("".join([HEADING, *STEPS, *STEPS]))
    found = findings(profile)
    assert "blur.cu is the largest cost: 100% of the build." in [finding.title for finding in found]
    assert "the largest costs are cicc" in summarize(profile, found).lines[0]


def test_a_table_beside_the_traces_does_not_count_a_compile_twice(tmp_path):
    (tmp_path / "blur.json").write_bytes(TRACE)
    (tmp_path / "times.csv").write_text(TABLE)
    profile = load([str(tmp_path)])
    assert profile.total == parsed(TRACE).total
    assert any("times.csv: left out" in warning for warning in profile.warnings)
