import os
from pathlib import Path

import pytest

from ctview.model.errors import CtviewError
from ctview.source.text import MAX_SOURCE_BYTES, read_source


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"a\n\n", ["a", ""]),
        (b"a\r\nb\rc\nd", ["a", "b", "c", "d"]),
        ("\ta\fb\v\x1b[1m\x85\u2028c\n".encode(), ["\ta\fb\v\x1b[1m\x85\u2028c"]),
    ],
)
def test_lines_are_those_a_compiler_counts(tmp_path, data, lines):
    (tmp_path / "a.c").write_bytes(data)
    assert read_source(tmp_path / "a.c") == lines


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        *((name, "größer als π") for name in ("utf-8-sig", "utf-16")),
        ("cp1252", "Größe, déjà vu"),
    ],
)
def test_encodings(tmp_path, encoding, comment):
    lines = [f"// {comment}", *["int main(void) { return 0; }"] * 200]
    (tmp_path / "a.c").write_bytes("\r\n".join(lines).encode(encoding))
    assert read_source(tmp_path / "a.c") == lines


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "gbk"])
def test_other_code_pages_keep_the_code_and_its_line_numbers(tmp_path, encoding):
    (tmp_path / "a.c").write_bytes("// Эта функция считает сумму\nint sum;\n".encode(encoding))
    assert read_source(tmp_path / "a.c")[1:] == ["int sum;"]


def test_what_is_not_source_is_refused_with_its_cause(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "program").write_bytes(b"\x7fELF\2\1\1\0\0\0" + bytes(range(256)) * 8)
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(MAX_SOURCE_BYTES + 1)
    causes = {
        tmp_path: "a folder",
        tmp_path / "fifo": "a pipe",
        Path(os.devnull): "a device",
        tmp_path / "program": "a binary file",
        tmp_path / "huge": "32 MiB",
        tmp_path / "absent": "No such file",
        tmp_path / "a\0b": "not a valid path",
    }
    for path, cause in causes.items():
        with pytest.raises(CtviewError, match=cause):
            read_source(path)


@pytest.mark.parametrize("word", ["晋墩绊肌", "Größe", "쁩넝솝", "℃ ㎡ №"])
def test_valid_utf_8_is_read_as_that(tmp_path, word):
    lines = [*["a.cpp:6:21: missed: couldn't vectorize loop"] * 4, f"possible aliasing {word}"]
    (tmp_path / "a.c").write_bytes("\n".join(lines).encode())
    assert read_source(tmp_path / "a.c") == lines


@pytest.mark.parametrize("padding", ["", " "])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_coloured_diagnostics_are_text(tmp_path, encoding, padding):
    line = "\x1b[01m\x1b[Ka.cpp:3:5:\x1b[m\x1b[K unused variable ‘\x1b[01m\x1b[Kx\x1b[m\x1b[K’"
    lines = [*[line] * 9, "===" + "-" * 73 + "===" + padding]
    (tmp_path / "a.log").write_bytes("\n".join(lines).encode(encoding))
    assert read_source(tmp_path / "a.log") == lines


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_charset_that_the_code_mentions_is_not_the_files_encoding(tmp_path, encoding):
    for length in range(30):
        lines = ["// charset=iso-8859-1 ", "// “été”", *["int main x"] * length]
        (tmp_path / "a.c").write_bytes("\n".join(lines).encode(encoding))
        assert read_source(tmp_path / "a.c") == lines
