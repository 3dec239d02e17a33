"""Reading and writing a compilation database."""

import json

import pytest

from ctview.model.errors import CtviewError
from ctview.toolchain.compile import compiles_of
from ctview.toolchain.database import read_database, write_database
from tests.record.trees import write


def compiles(folder, *lines):
    return [
        compile_ for line in lines for compile_ in compiles_of(line.split(), str(folder), "gcc")
    ]


def test_launchers_quotes_and_response_files_are_undone(tmp_path):
    entry = {"directory": "b", "file": "../a.c", "command": "ccache gcc '-DA=x y' @r -c ../a.c"}
    write(tmp_path, {"db.json": json.dumps([entry]), "b/r": "-O2 -o o/a.o"})
    (found,) = read_database(tmp_path / "db.json")
    assert found.words() == ["gcc", "-DA=x y", "-O2", "-c", "-o", "o/a.o", "../a.c"]
    assert (found.path, found.family) == (str(tmp_path / "a.c"), "gcc")


def test_an_entry_is_replaced_kept_or_dropped_with_its_source(tmp_path):
    write(tmp_path, dict.fromkeys(["a.c", "b.c", "é.c", "gone.c"], ""))
    path, pic = tmp_path / "db.json", "gcc -fPIC -c a.c -o pic.o"
    write_database(path, compiles(tmp_path, "gcc -c a.c b.c é.c gone.c", pic))
    (tmp_path / "gone.c").unlink()
    assert write_database(path, compiles(tmp_path, "gcc -O2 -c a.c")) == 4
    lines = [" ".join(e["arguments"]) for e in json.loads(path.read_text("utf-8"))]
    assert lines == [
        "gcc -O2 -c -o a.o a.c",
        "gcc -c -o b.o b.c",
        "gcc -c -o é.o é.c",
        "gcc -fPIC -c -o pic.o a.c",
    ]


@pytest.mark.parametrize("text", ["int x;", "[1]", '[{"file": "a.c"}]', '{"a": 1}'])
def test_another_file_is_neither_read_nor_replaced(tmp_path, text):
    (path := tmp_path / "db.json").write_text(text)
    for use in (read_database, lambda path: write_database(path, [])):
        with pytest.raises(CtviewError, match="not a compilation database"):
            use(path)
    assert path.read_text() == text
