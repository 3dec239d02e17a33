import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.column_labels import labels
from ctview.analysis.compare.match_files import same_files
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.builder import ProfileBuilder

STDIO = "/usr/include/stdio.h"


def matched(old, new):
    before, after = same_files([old, new])
    return {(a, b) for a in old for b in new if before[a] == after[b] and a != b}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/home/ann/app/src/a.h", "/builds/7/app/src/a.h"),
        ("/home/ann/a.h", "/home/bob/a.h"),
        ("/usr/include/c++/12/vector", "/usr/include/c++/14.2.0/vector"),
        ("/usr/lib/gcc/x86/12/../../../include/c++/12/map", "/usr/include/c++/13/map"),
        ("/usr/lib/llvm-14/lib/clang/14.0.6/stddef.h", "/usr/lib/llvm-19/lib/clang/19/stddef.h"),
        ("C:\\app\\src\\a.h", "/app/src/a.h"),
        ("../src/a.h", "/app/src/a.h"),
        ("a.h", "/app/a.h"),
    ],
)
def test_a_moved_file_is_matched(old, new):
    assert matched([old, STDIO], [new, STDIO]) == {(old, new)}


def test_files_of_one_name_follow_their_folders():
    old, new = (["/old/geo/f.h", "/old/util/f.h"], ["/new/util/f.h", "/new/geo/f.h"])
    assert matched(old, new) == {(old[0], new[1]), (old[1], new[0])}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["/p/main.c", "/p/geo/f.h"], ["/p/main.c", "/p/util/f.h"]),
        (["main.c", "geo/f.h"], ["main.c", "util/f.h"]),
        ([STDIO, "/usr/include/math.h"], [STDIO, "/app/math.h"]),
        (["/p/main.c", "/p/v1/api.h"], ["/p/main.c", "/p/v2/api.h"]),
        (["/a/x/f.h", "/b/x/f.h"], ["/c/x/f.h"]),
    ],
)
def test_different_files_of_one_name_stay_apart(old, new):
    assert not matched(old, new)


def test_namesakes_stay_apart_under_a_moved_root():
    old = ["/old/a.c", "/old/b.c", "/old/geo/f.h"]
    new = ["/new/a.c", "/new/b.c", "/new/util/f.h"]
    assert matched(old, new) == set(zip(old[:2], new[:2], strict=True))


PATHS = st.lists(st.sampled_from(["", "a", "b", "..", "gcc1", "gcc2"]), max_size=4).map("/".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.lists(PATHS, unique=True, max_size=6), min_size=2, max_size=4))
def test_two_paths_of_one_profile_are_never_one_file(profiles):
    for paths, numbers in zip(profiles, same_files(profiles), strict=True):
        assert len(set(numbers.values())) == len(paths)


def table(view, *sides, metric=None):
    profiles = []
    for rows in sides:
        builder = ProfileBuilder("test")
        unit = builder.add_unit(None, {"cpu": 100})
        for copy, (name, cost, *file) in enumerate(rows):
            entry = builder.entry(view, name, file=next(iter(file), None), copy=copy)
            builder.add(entry, unit, own={"cpu": cost}, total={"cpu": cost}, count=cost)
        profiles.append(builder.build())
    found = changes(ComparedProfiles(["a", "b"], profiles).table(view), metric)
    rows = zip(found.names, found.values.T.tolist(), strict=True)
    return {name: [value if value == value else None for value in values] for name, values in rows}


@pytest.mark.parametrize(
    ("clone", "name"),
    [
        ("f.constprop.0", "f"),
        ("f.isra.0.part.1", "f"),
        ("f.cold", "f"),
        ("f.llvm.123456", "f"),
        ("f(int) [clone .isra.0] [clone .cold]", "f(int)"),
        ("f(int) (.llvm.42)", "f(int)"),
    ],
)
def test_clones_are_their_function(clone, name):
    assert table("functions", [(name, 5)], [(name, 1), (clone, 2)]) == {name: [5, 3]}


def test_what_only_looks_like_a_clone_is_kept():
    names = ["Car.parts", "Car.part (int)", "Car", "main._omp_fn.0", "main", "Car (int)"]
    rows = [(name, 1) for name in names]
    assert list(table("functions", rows, rows)) == names


def test_a_piece_of_a_function_adds_no_calls():
    found = table("functions", [("f", 9)], [("f", 9), ("f.part.0", 4)], metric="count")
    assert found == {"f": [9, 9]}


def test_static_functions_of_one_name_follow_their_files():
    old = [("init", 1, "/old/src/a.c"), ("init", 2, "/old/src/b.c")]
    new = [("init", 5, "/new/src/b.c"), ("init", 7, "/new/src/a.c")]
    expected = {"init (/old/src/a.c)": [1, 7], "init (/old/src/b.c)": [2, 5]}
    assert table("functions", old, new) == expected


def test_a_path_within_a_name_is_matched():
    old, new = (f"run<(lambda at {root}/src/a.cc:3:7)>" for root in ("/old", "C:/new"))
    assert table("instantiations", [(old, 1)], [(new, 2)]) == {old: [1, 2]}


def test_labels_are_the_words_that_differ():
    assert labels(["r/x-O0.txt", "r/x-O2.txt", "r/x-O3.txt"]) == ["O0", "O2", "O3"]
    assert labels(["same", "same"]) == ["old", "new"]
