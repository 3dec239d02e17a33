import os
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ctview.load import inputs
from ctview.load.files import load
from ctview.load.options import LoadOptions
from ctview.model.ctv_format import encode
from tests.support import sample

ALL = list("abcd")


@pytest.fixture
def folder(build):
    build.write({"a": 1, "b": 2, "c": 3, "d": 4})
    return str(build.folder)


def entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("ctview/parsed/*"))


def report(folder, **how):
    command = [sys.executable, "-m", "ctview", "report", folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **how)


def test_a_reopened_build_is_the_same_and_is_not_parsed(build, folder):
    (build.folder / "log").write_bytes(sample("gcc").read_bytes())
    (build.folder / "broken.gz").write_bytes(b"\x1f\x8bnonsense, and enough of it")
    build.write({})
    first = load([folder])
    assert build.newly_parsed() == ALL
    assert any("broken.gz" in warning for warning in first.warnings)
    assert encode(load([folder])) == encode(first)
    assert build.newly_parsed() == []


def test_only_what_changed_is_read_again(build, folder):
    load([folder])
    build.newly_parsed()
    before = os.stat(build.folder / "b")
    build.write({"b": 7, "e": 10})
    os.utime(build.folder / "b", ns=(before.st_atime_ns, before.st_mtime_ns))
    (build.folder / "d").unlink()
    profile = load([folder])
    assert build.newly_parsed() == ["b", "e"]
    assert profile.total["wall"] == 1 + 7 + 3 + 10
    assert encode(profile) == encode(load([folder], LoadOptions(cache=False)))


def test_a_file_changed_within_the_clocks_tick_is_not_kept(folder, monkeypatch):
    monkeypatch.setattr(inputs, "_FINE_TICK", 3600 * 10**9)
    load([folder])
    assert entries() == []


def test_a_file_changed_while_it_is_read_is_not_kept(build, folder):
    build.write({"a": "1 grow"})
    assert load([folder]).total["wall"] == 10
    build.newly_parsed()
    assert load([folder]).total["wall"] == 18
    assert build.newly_parsed() == ["a"]


def test_one_more_file_in_a_list_is_all_that_is_parsed(build, folder):
    load([f"{folder}/{name}" for name in "abc"])
    build.newly_parsed()
    assert load([f"{folder}/{name}" for name in ALL]).total["wall"] == 10
    assert build.newly_parsed() == ["d"]


def test_units_carry_the_name_that_the_folder_was_opened_by(build, folder, monkeypatch):
    load([folder])
    monkeypatch.chdir(build.folder.parent)
    assert load(["build"]).units[0].name == "build/a"


def test_other_options_or_code_do_not_meet_old_entries(build, folder):
    load([folder])
    build.newly_parsed()
    load([folder], LoadOptions(format="probe"))
    assert build.newly_parsed() == ALL
    build.plugin.write_text(build.plugin.read_text() + "\n")
    load([folder])
    assert build.newly_parsed() == ALL


@pytest.mark.parametrize("seed", range(12))
def test_damaged_entries_are_rebuilt(build, folder, seed):
    good, chance = encode(load([folder])), random.Random(seed)
    for entry in entries():
        content = bytearray(entry.read_bytes())
        place = chance.choice([chance.randrange(32), chance.randrange(len(content)), -20])
        content[place] ^= 1 << chance.randrange(8)
        entry.write_bytes(content[:place] if seed % 3 == 0 else content)
    assert encode(load([folder])) == good
    build.newly_parsed()
    load([folder])
    assert build.newly_parsed() == []


def test_the_cache_does_not_grow_with_every_rebuild(build, folder):
    load([folder])
    first = entries()[0].stat().st_size
    for seconds in range(12):
        build.write({"b": seconds})
        build.newly_parsed()
        assert load([folder]).total["wall"] == 8 + seconds
        assert build.newly_parsed() == ["b"]
        assert entries()[0].stat().st_size < 3 * first


def test_the_entries_used_longest_ago_go_first(build, folder, monkeypatch):
    load([folder])
    used = entries()
    for entry in used:
        os.utime(entry, (1, 1))
    for age in range(8):
        filler = used[0].with_name(f"filler{age}")
        filler.write_bytes(bytes(2 << 20))
        os.utime(filler, (time.time() - 100 - age,) * 2)
    monkeypatch.setenv("CTVIEW_CACHE_MIB", "7")
    build.write({"a": 5})
    load([folder])
    assert {e.name for e in set(entries()) - set(used)} == {"filler0", "filler1", "filler2"}
    assert set(used) <= set(entries())


def test_a_cache_that_cannot_be_made_is_no_error(build, folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(build.plugin))
    profile = load([folder])
    assert (profile.total["wall"], profile.warnings) == (10, [])


def test_a_cache_that_fills_up_is_no_error_and_keeps_no_scraps(folder):
    ctview = report(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    out, err = ctview.communicate()
    assert (ctview.returncode, err) == (0, b"")
    assert all(entry.stat().st_size < 99 for entry in entries())
    assert b"4 reports" in out


def test_several_ctviews_at_once_agree(build, folder):
    (answer,) = {process.communicate() for process in [report(folder) for _ in range(3)]}
    build.newly_parsed()
    assert report(folder).communicate() == answer
    assert (answer[1], build.newly_parsed(), len(entries())) == (b"", [], 1)


def test_no_cache_and_small_inputs_leave_it_alone(folder):
    load([folder], LoadOptions(cache=False))
    load([str(sample("gcc"))])
    assert os.listdir(os.environ["XDG_CACHE_HOME"]) == []
