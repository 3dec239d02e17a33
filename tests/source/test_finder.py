import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctview.source.lookup import folders
from ctview.source.lookup.finder import Found, Missing, SourceFinder, SourceOptions


@pytest.fixture
def finder(tmp_path, write):
    return SourceFinder(SourceOptions((tmp_path / "project",)))


def test_paths_as_written(write, finder):
    in_source, in_cwd = write("project/src/a.c"), write("cwd/lib/b.c")
    assert finder.file("src/a.c", 7) == Found(in_source, 7)
    assert finder.file("src\\a.c") == finder.file(str(in_source)) == Found(in_source)
    assert finder.file("./lib/b.c") == Found(in_cwd)


def test_a_report_in_a_build_folder(write):
    source = write("project/src/a.c", "int f(void) {}")
    finder = SourceFinder(SourceOptions(), [str(write("project/build/make.log"))])
    assert finder.file("../src/a.c") == finder.file("src/a.c") == Found(source)
    assert finder.function("f").path == source


@pytest.mark.parametrize(
    "path", ["/home/ci/job/net/util.c", "C:\\Job\\NET\\Util.c", "../../net/util.c"]
)
def test_the_longest_ending_wins(write, finder, path):
    write("project/disk/util.c")
    wanted = write("project/net/util.c")
    assert finder.file(path) == Found(wanted)


def test_weak_matches_are_guesses(write, finder):
    for name in ("util.c", "net/util.c", "one/src/only.c"):
        write(f"project/{name}")
    assert finder.file("util.c").guess == "1 of 2 files of this name"
    assert finder.file("/ci/other/util.c").guess == "1 of 2 files of this name"
    assert finder.file("/ci/only.c").guess == "found by file name only"
    assert finder.file("/ci/two/src/only.c").guess == "found by the end of its path"
    assert isinstance(finder.file("/ci/ONLY.c"), Missing)


def test_a_function_picks_among_files_of_one_name(write, finder):
    write("project/disk/util.c", "int other(void) {\n}\n")
    wanted = write("project/net/util.c", "int send(void) {\n}\n")
    assert finder.function("send", "util.c", 1) == Found(wanted, 1, 2, "1 of 2 files of this name")
    assert finder.function("send", "util.c") == Found(wanted, 1, 2, "found by name")


@pytest.mark.parametrize(
    "path",
    [
        "/usr/include/absent-here/queue.h",
        "/opt/rh/gcc-9/root/usr/include/queue.h",
        "C:\\MinGW\\include\\queue.h",
    ],
)
def test_a_system_header_is_not_replaced_by_the_users(write, finder, path):
    write("project/include/queue.h")
    assert "system file" in finder.file(path).advice


def test_a_copy_of_a_system_library_is_a_guess(write, finder):
    copy = write("project/Matrices/Core.h")
    found = finder.file("/usr/include/matrices3/Matrices/Core.h")
    assert found == Found(copy, guess="may differ from the system's copy")


def test_maps(tmp_path, write):
    old, new, deep = write("old/a.c"), write("new/a.c"), write("deep/a.c")
    write("new/2/a.c")
    maps = {str(old.parent): "new", "/ci": "new", "/ci/2/": "deep", "c:\\job": "new"}
    rules = tuple((key, str(tmp_path / value)) for key, value in maps.items())
    finder = SourceFinder(SourceOptions(maps=rules))
    assert finder.file(str(old)) == finder.file("C:/Job/a.c") == Found(new)
    assert finder.file("/ci/2/a.c") == Found(deep)
    assert "was not found" in finder.file("/ci2/a.c").advice
    assert f"into {tmp_path}/new/b.c" in finder.file("/ci/b.c").advice


@pytest.mark.parametrize("path", ["", "<built-in>", "/", "..", "a\0.c", "x" * 9000, os.devnull])
def test_paths_that_name_no_file(write, finder, path):
    write("project/a.c")
    assert isinstance(finder.file(path), Missing)


def test_a_mistyped_source_folder_is_named(finder):
    assert "project is not a folder" in finder.file("a.c").advice


def test_the_walk_skips_loops_pipes_and_hidden_folders(write, finder):
    source = write("project/src/a.c", "void f() {}")
    write("project/.git/a.c")
    (source.parent / "loop").symlink_to("..")
    (source.parent / "self").symlink_to("self")
    os.mkfifo(source.parent / "pipe.c")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(finder.file, ["/ci/src/a.c"] * 8)) == {Found(source)}
        assert set(pool.map(finder.function, "f" * 8)) == {Found(source, 1, 1, "found by name")}


def test_the_home_folder_is_walked_only_when_asked_for(write, monkeypatch):
    source = write("cwd/unrelated/a.c")
    home = source.parent.parent
    monkeypatch.setenv("HOME", str(home))
    assert isinstance(SourceFinder(SourceOptions()).file("a.c"), Missing)
    assert SourceFinder(SourceOptions((home,))).file("a.c").path == source


def test_a_walk_that_was_cut_short_says_so(write, finder, monkeypatch):
    monkeypatch.setattr(folders, "MAX_ENTRIES", 2)
    write("project/a/b/c/d/e.c")
    assert "stopped after 2 files" in finder.file("e.c").advice
