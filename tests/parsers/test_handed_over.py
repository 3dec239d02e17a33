"""Damage that cannot be undone gets a message that names its cause."""

import bz2
import io
import lzma
import tarfile
import textwrap

import pytest

from ctview.load.detect import read
from ctview.model.ctv_format import encode
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from tests.forms import prefixed, through_powershell
from tests.support import ROOT, gcc_report, sample

REPORT = gcc_report({"expand": 2, "final": 1})


def opened(data):
    (profile,) = read(Input.of(data if isinstance(data, bytes) else data.encode()))
    return profile


def archive():
    file, member = io.BytesIO(), tarfile.TarInfo("report.txt")
    member.size = len(REPORT)
    with tarfile.open(fileobj=file, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(REPORT.encode()))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lzma.compress(REPORT.encode()), "xzcat"),
        (bz2.compress(REPORT.encode()), "bzcat"),
        (archive(), "a tar archive"),
        (b"".join(encode(opened(REPORT))).replace(b"\n", b"\r\n"), "line ends"),
        (b"Gr\xfc\xdfe\n" + REPORT.replace("  ", "\u00a0 ").encode(), "mixes encodings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(data, cause):
    with pytest.raises(ParseError, match=cause):
        opened(data)


@pytest.mark.parametrize("before", [b"", b"Build log\r\n"])
def test_utf_16_with_no_mark_is_read_with_a_warning(before):
    profile = opened(before + REPORT.encode("utf-16-le"))
    assert profile.total["wall"] == 3
    assert "NUL bytes" in profile.warnings[-1]


def test_a_short_mix_of_encodings_is_read_whole_or_blamed():
    """Which it is depends on the bytes that the library happens to sample."""
    outcomes = set()
    for padding in range(128):
        try:
            profile = opened(REPORT.encode("utf-16") + REPORT.encode() + b" " * padding)
            wall, message = profile.total["wall"], profile.warnings[-1]
        except ParseError as error:
            wall, message = None, str(error)
        assert ("NUL bytes" if wall == 6 else "mixes UTF-16") in message
        outcomes.add(wall)
    assert outcomes == {None, 3, 6}


def test_text_appended_to_utf_16_is_not_lost_in_silence():
    profile = opened(("noise\n" * 20_000 + REPORT).encode("utf-16") + REPORT.encode())
    assert profile.total["wall"] == 3
    assert "only the UTF-16 was read" in profile.warnings[-1]


def test_lines_that_powershell_wrapped_are_blamed_on_it():
    text = sample("clang").read_text()
    pieces = [textwrap.wrap(line, 119, drop_whitespace=False) or [""] for line in text.split("\n")]
    wrapped = "\n".join(piece for line in pieces for piece in line)
    log = through_powershell(f"g++ {'-Wall ' * 40}-c x.cpp\n{wrapped}")
    assert "PowerShell seems to have wrapped" in opened(log).warnings[-1]
    assert not opened(through_powershell(text)).warnings


def test_a_reply_counts_its_own_report_and_the_quoted_one_unless_they_are_the_same():
    other = gcc_report({"expand": 5, "final": 1})
    assert opened(f"{other}\nYou wrote:\n{prefixed('> ', REPORT)}").total["wall"] == 9
    excerpt = prefixed("> ", REPORT.splitlines(True)[1])
    for text in (f"{REPORT}\n{excerpt}That is much.\n", f"{prefixed('> ', REPORT)}\n{REPORT}"):
        profile = opened(text)
        assert profile.total["wall"] == 3
        assert "not counted again" in profile.warnings[-1]


def test_indented_perf_samples_are_not_one_stack():
    line = "           spin  42  1.{:06}:  250000 cpu-clock:  401136 spin+0x10 (/bin/spin)\n"
    assert opened(prefixed("\t", "".join(map(line.format, range(9))))).total["samples"] == 9


def test_each_of_several_pasted_traces_is_read():
    traces = [path.read_text() for path in sorted(ROOT.glob("samples/clang-build/*.json"))]
    post = "".join(f"And {{this}}:\n```json\n{trace}\n```\n" for trace in traces)
    report, pasted = read(Input.of((REPORT + post).encode()))
    assert report.total["wall"] == 3
    assert [unit.total for unit in pasted.units] == [opened(trace).total for trace in traces]
    assert not pasted.warnings


@pytest.mark.parametrize("quote", ["> ", "    > "])
def test_a_copy_is_known_although_the_prose_around_it_was_changed(quote):
    copy = prefixed(quote, f"On 3 May 2026 at 10:15, you wrote:\nSlow with GCC 12.2, see\n{REPORT}")
    assert opened(f"Slow with GCC\n12.2, see\n{REPORT}\n{copy}").total["wall"] == 3


def test_a_short_text_loses_its_prefix_too():
    remarks = "1>a.c:3:5: optimized: loop vectorized using 16 byte vectors\n" * 2
    assert {remark.file for remark in opened(remarks).remarks} == {"a.c"}
