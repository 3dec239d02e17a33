"""A log that is read in pieces, by several processes, gives what it gives when read whole."""

import sys

import pytest

from ctview.load.detect import read
from ctview.parsers import compile_log, input, pieces
from ctview.parsers.compile_log.read_pieces import CannotCut
from ctview.parsers.input import Input
from ctview.parsers.workers import Pool
from tests.support import ROOT, corpus_file


def log(name):
    return corpus_file(f"build-log/generated/{name}.log").read_bytes()


GCC, CLANG = log("make-j1-gcc12"), log("make-j2-clang19")
SARIF = (ROOT / "tests/parsers/fixtures/gcc/gcc16.sarif").read_bytes()
CHECKED = GCC + b"Extra diagnostic checks enabled; compiler may run slowly.\n"
LOGS = {
    "gcc": GCC * 40,
    "torn": (log("make-j2-gcc12") * 3 + log("torn-four-gcc12")) * 10,
    "ninja, with a remark at the end": log("cmake-ninja-gcc12") * 30 + b"a.c:3:5: missed: no\n",
    "prefixed, with CRLF": (GCC * 30).replace(b"\n", b"\r\n[   9s] "),
    "extra checks": CHECKED * 40,
    "clang, cut short": (
        CLANG[: CLANG.index(b"clang++-19 -O2 -Wall -Iinclude -ftime-report -c src/util")] * 8
    )[:-3000],
}
UNCUTTABLE = {
    "clangs that print in turns": CLANG * 5,
    "torn clang": CLANG[:30_000] + CLANG * 4,
    "json": GCC * 20 + SARIF + GCC * 20,
}


def use_small_pieces(monkeypatch, cores):
    monkeypatch.setattr(input, "_BLOCK", 30_000)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 130_000)
    monkeypatch.setattr(pieces, "usable_cores", lambda: cores)


def seen(content):
    return repr(read(Input.of(content)))  # NaN equals no NaN


@pytest.mark.parametrize(("name", "cores"), [*((name, 1) for name in LOGS), ("torn", 2)])
def test_pieces_give_what_the_whole_does(monkeypatch, name, cores):
    whole = seen(LOGS[name])
    use_small_pieces(monkeypatch, cores)
    monkeypatch.delattr(compile_log, "read_whole")
    assert seen(LOGS[name]) == whole


@pytest.mark.parametrize("name", UNCUTTABLE)
def test_a_log_that_cannot_be_cut_is_read_whole(monkeypatch, name):
    whole = seen(UNCUTTABLE[name])
    use_small_pieces(monkeypatch, 1)
    with pytest.raises(CannotCut):
        list(compile_log.read_in_pieces(Input.of(UNCUTTABLE[name])))
    assert seen(UNCUTTABLE[name]) == whole


@pytest.mark.parametrize("python", [sys.executable, "/no/such/python", "false"])
def test_the_work_of_a_worker_that_fails_is_not_lost(monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    texts = ["x" * length for length in (3, 2_000_000, 0, 5, 1)]
    assert list(Pool(len, size_of=len, run_here=len).map(texts, 2)) == [3, 2_000_000, 0, 5, 1]
