"""What holds for every format, tried on the project's own samples."""

import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.seeds import seeds
from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.parsers.registry import BUILT_IN
from tests.forms import FORMS, with_decimal_commas
from tests.load.test_files import content

FORMATS = sorted({parser.name for parser in BUILT_IN})
NVCC_TRACE = "nvcc-time-trace"
SHORT_SPAN = re.compile(rb',\{(?:"args":\{[^{}]*\},)?"dur":\d{1,3},[^{}]*\}')
# Their tools print numbers as the locale has it.
LOCALIZED = (
    "gcc-time-report",
    "llvm-time-report",
    "gprof",
    "mprof-decoder",
    "pidstat",
    "perf-report",
    "perf-stat",
)


@cache
def samples():
    """Returns the smallest sample of each format. Finding them parses every sample."""
    smallest = {name: contents[0] for name, contents in seeds().items()}
    # Most of nvcc's trace is spans under a millisecond, which only make these tests slow.
    smallest[NVCC_TRACE] = SHORT_SPAN.sub(b"", smallest[NVCC_TRACE])
    return smallest


@cache
def profile_of(sample):
    return read(Input.of(sample))[0]


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=30)
@given(fraction=st.floats(0, 1))
def test_a_report_cut_at_any_byte_shows_no_more_than_the_whole(name, fraction):
    sample = samples()[name]
    whole = profile_of(sample)
    try:
        part = read(Input.of(sample[: int(fraction * len(sample))]))[0]
    except ParseError:
        return
    for metric, value in part.total.items():
        assert (
            part.metrics[metric] == "bytes" or value <= whole.total[metric] + 1e-9
        )  # sizes are coarse
    assert sum(remark.count for remark in part.remarks) <= sum(
        remark.count for remark in whole.remarks
    )


@cache
def clean_result(name):
    return result(samples()[name])


def result(data):
    try:
        profile = read(Input.of(data))[0]
    except ParseError as error:
        return str(error)
    said = [(r.kind, r.topic, r.file, r.line, r.function, r.count) for r in profile.remarks]
    return content(profile), said


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "pprof"])  # it is no text
def test_each_saved_or_pasted_form_gives_the_clean_result(name, monkeypatch):
    if name == NVCC_TRACE:  # so that it is read in several blocks, as the whole trace is
        monkeypatch.setattr("ctview.parsers.input._BLOCK", len(samples()[name]) // 2)
    clean, text = clean_result(name), samples()[name].decode()
    # Read as UTF-8, such a file has a blank line after each line, and that ends a perf sample.
    known = ["utf-16 with no mark"] if name == "perf-script" else []
    assert [form for form in FORMS if result(FORMS[form](text)) != clean] == known


@pytest.mark.parametrize("name", LOCALIZED)
def test_decimal_commas_give_the_clean_result(name):
    changed = with_decimal_commas(samples()[name].decode())
    assert changed != samples()[name]
    assert result(changed) == clean_result(name)
