"""pprof's protocol buffer, read and written, and held against pprof itself."""

import gzip
import re
import struct
import subprocess
import sys
from collections import Counter

import pytest

from ctview.load.detect import read
from ctview.load.files import load
from ctview.model.errors import ParseError
from ctview.output.exports import pprof
from ctview.output.exports.frames import Frames
from ctview.parsers.input import Input
from tests.forked import ctview
from tests.support import ROOT, need_tool, row, rows, sample

SAMPLE = ROOT / "samples/pprof/profile.pb.gz"
STRINGS = ["", "objects", "count", "space", "kilobytes", "main", "_Z4growv", "take", "/src/a.c"]
STRINGS += ["/lib/libz.so", "take|other.*", "(a*)*b"]


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *content):
    if isinstance(content[0], int):
        return varint(number << 3) + varint(content[0])
    return varint(number << 3 | 2) + varint(sum(map(len, content))) + b"".join(content)


def encoded(*extra, packed=True, first_values=(1, 2)):
    """`main` calls `grow`, into which `take` is inlined, and a library with no names."""

    def numbers(number, values):
        if packed:
            return field(number, *map(varint, values))
        return b"".join(field(number, value) for value in values)

    def line(function, number):
        return field(4, field(1, function), field(2, number))

    return b"".join(
        [
            field(1, field(1, 1), field(2, 2)),
            field(1, field(1, 3), field(2, 4)),
            field(2, numbers(1, [20, 10]), numbers(2, first_values)),
            field(2, numbers(1, [30, 10]), numbers(2, [4, 8])),
            field(3, field(1, 1), field(5, 9)),
            field(4, field(1, 10), line(1, 5)),
            field(4, field(1, 20), line(3, 30), line(2, 20)),
            field(4, field(1, 30), field(2, 1), field(3, 0x7F00)),
            *(field(5, field(1, n), field(2, 4 + n), field(4, 8)) for n in (1, 2, 3)),
            *extra,
            *(field(6, text.encode()) for text in STRINGS),
        ]
    )


def parsed(content):
    (profile,) = read(Input.of(content))
    return profile


def costs(profile, metric, view="functions"):
    found = rows(profile, view)
    return {r["name"]: (r["self"][metric], r["total"][metric]) for r in found if r["total"][metric]}


@pytest.mark.parametrize("content", [encoded(), encoded(packed=False), gzip.compress(encoded())])
def test_stacks_with_all_their_metrics(content):
    profile = parsed(content)
    assert profile.metrics == {"objects": "count", "space": "bytes"}
    assert (profile.total, profile.metric) == ({"objects": 5, "space": 10240}, "space")
    assert costs(profile, "objects") == {
        "main": (0, 5),
        "grow()": (0, 1),
        "take": (1, 1),
        "(unknown in libz.so)": (4, 4),
    }
    assert costs(profile, "objects", "lines") == {
        "a.c:5": (4, 5),
        "a.c:20": (0, 1),
        "a.c:30": (1, 1),
    }
    (inlined,) = profile.stacks.inlined
    assert profile.stacks.entry[inlined] == row(profile, "functions", "take")["id"]


def test_the_default_sample_type_is_shown_first():
    assert parsed(encoded(field(14, 1))).metric == "objects"


def test_a_dropped_frame_gives_its_cost_to_its_caller():
    found = costs(parsed(encoded(field(7, 10))), "objects")
    assert found["grow()"] == (1, 1) and "take" not in found
    assert "ignored the drop_frames" in parsed(encoded(field(7, 11))).warnings[0]


def test_negative_values_are_not_shown_as_costs():
    profile = parsed(encoded(first_values=(1, -2)))
    assert profile.total == {"objects": 5} and "negative" in profile.warnings[0]
    with pytest.raises(ParseError, match="ctview diff"):
        parsed(encoded(first_values=(-1, -2)))


@pytest.mark.parametrize(
    "content",
    [
        encoded()[:40],
        encoded()[:-3],
        gzip.compress(encoded())[:-12],
        encoded(first_values=(1,)),
        encoded(field(2, field(1, 99), field(2, 1), field(2, 1))),
        encoded(field(14, -1)),
    ],
)
def test_a_cut_or_corrupt_file_is_refused(content):
    with pytest.raises(ParseError, match="pprof profile is cut short or damaged"):
        parsed(content)


@pytest.mark.parametrize("words", ["<8Q", "<8I", ">8Q", ">8I"])
def test_a_raw_profile_of_gperftools_gets_the_command_that_converts_it(words):
    with pytest.raises(ParseError, match=r"gperftools.*pprof -proto"):
        parsed(struct.pack(words, 0, 3, 0, 10000, 0, 0, 1, 0))


@pytest.mark.parametrize("view", ["functions", "lines"])
def test_an_export_reads_back_with_every_metric(view):
    for profile in (load([str(SAMPLE)]), parsed(encoded())):
        again = parsed(b"".join(pprof.write(Frames(profile, profile.metric, with_lines=True))))
        assert (again.total, again.metric) == (pytest.approx(profile.total), profile.metric)
        for metric in profile.metrics:
            assert costs(again, metric, view) == {
                name: pytest.approx(pair) for name, pair in costs(profile, metric, view).items()
            }


def test_an_export_goes_through_a_pipe():
    command = [sys.executable, "-m", "ctview", "export", sample("gcc"), "--to", "pprof"]
    content = subprocess.run(command, capture_output=True, check=True).stdout
    assert content[:2] == b"\x1f\x8b"
    assert parsed(content).total["wall"] == pytest.approx(
        load([str(sample("gcc"))]).total["wall"], rel=0.01
    )


def top(path):
    """Returns pprof's total, and its flat and cumulative seconds by name."""
    command = [need_tool("go"), "tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    found = re.findall(r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+% +(.*)", done.stdout)
    seconds = {
        re.sub(r" \((partial-)?inline\)$", "", name): (int(flat) / 1e9, int(cum) / 1e9)
        for flat, cum, name in found
    }
    return int(re.search(r"of (\d+)ns total", done.stdout)[1]) / 1e9, seconds


@pytest.mark.real_tools
def test_pprof_reads_the_sample_as_ctview_does():
    profile, (total, seconds) = load([str(SAMPLE)]), top(SAMPLE)
    assert total == profile.total["cpu"]
    ours = costs(profile, "cpu")
    for name in ("main", "chain_length", "digit_sum"):
        assert seconds[name] == pytest.approx(ours[name])


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("path", "view"),
    [(SAMPLE, "functions"), (sample("vectorize"), "functions"), (sample("clang"), "passes")],
    ids=["pprof", "perf", "clang"],
)
def test_pprof_reads_an_export(tmp_path, path, view):
    assert ctview("export", path, "--to", "pprof", "-o", tmp_path / "out.pb.gz").returncode == 0
    profile, (total, seconds) = load([str(path)]), top(tmp_path / "out.pb.gz")
    assert total == pytest.approx(profile.total[profile.metric], rel=0.001)
    own = Counter()
    for found in rows(profile, view):
        own[found["name"]] += found["self"].get(profile.metric, 0)
    for name, cost in own.most_common(5):
        assert seconds[name][0] == pytest.approx(cost)
