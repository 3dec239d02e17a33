"""Fingerprints of real compiles, and the verdict on two real checkouts."""

import pytest

from ctview.experiment.preprocess import preprocess
from ctview.experiment.runner import Runner
from ctview.load.files import load
from ctview.model.ctv_format import decode
from ctview.record.fingerprints import Fingerprinter, link_fingerprint
from ctview.record.fortran_inputs import FortranInputs
from ctview.source.code_marks import line_marks
from ctview.toolchain.compile import compiles_of, family_of
from tests.support import ctview, ctview_json, need_tool, unpacked

pytestmark = pytest.mark.real_tools

# This option logs every job, so that no compile goes unseen on a busy machine.
RECORD = ("record", "--compile-commands", "db.json")
SOURCE = """#include <config.h>
#define QUOTED(x) #x
#define TEXT(x) QUOTED(x)
const char *here = __FILE__, *when = __TIME__, *word = TEXT(WORD), *key = KEY;
int pin = PIN, depth = DEPTH;
#if MODE == 1000
int more(int x) { return x; }
#endif
"""


@pytest.fixture(params=["g++", "clang++-19"])
def fingerprint(request, tmp_path):
    compiler = need_tool(request.param)

    def make(folder="main", *flags, source=SOURCE, secret="abc", pin=1234, depth=5, mode=2000):
        (root := tmp_path / folder).joinpath("include").mkdir(parents=True, exist_ok=True)
        (root / "a.cpp").write_text(source)
        (root / "include/config.h").write_text(f'#define ROOT "{root}"\n#define TOKEN "{secret}"\n')
        macros = [
            f"WORD={secret}",
            f'KEY="{secret}"',
            f"PIN={pin}",
            f"DEPTH={depth}",
            f"MODE={mode}",
        ]
        words = [compiler, f"-I{root}/include", f"-ffile-prefix-map={root}/x=.", *flags]
        words += [f"-Wp,-DOTHER={secret}", f"-frandom-seed={secret}", *(f"-D{m}" for m in macros)]
        words += ["-MD", "-MF", f"{root}/a.d", "-c", f"{root}/a.cpp"]
        (compile_,) = compiles_of(words, str(root), family_of(compiler))
        with Runner() as runner:
            return Fingerprinter().of(compile_, preprocess(runner, compile_))

    return make


def test_the_checkout_leaves_no_trace_and_a_secret_none_in_the_digest(fingerprint):
    first = fingerprint()
    assert first.digest and first.values
    assert first.compiler.split()[0] in ("gcc", "clang")
    assert fingerprint("some/other (place)") == first
    assert fingerprint(secret="hunter2", pin=987654).digest == first.digest
    assert fingerprint(source=f"// it's a \"comment\n{SOURCE}") == first


def test_code_flags_and_what_macros_select_change_the_digest(fingerprint):
    found = [
        fingerprint(),
        fingerprint(source=SOURCE.replace("int pin", "long pin")),
        fingerprint(depth=50),
        fingerprint(mode=1000),
        fingerprint("main", "-O2"),
    ]
    assert len({variant.digest for variant in found}) == len(found)
    assert found[-1].flags == "-O2"


def test_values_and_strings_change_the_second_digest(fingerprint):
    found = [
        fingerprint(),
        fingerprint(pin=400000),
        fingerprint(secret="a longer text"),
        fingerprint(source=SOURCE + 'auto text = "a";'),
        fingerprint(source=SOURCE + 'auto text = "b";'),
        fingerprint("main", "-ftemplate-depth=900"),
        fingerprint("main", "-ftemplate-depth=9000"),
    ]
    assert len({variant.values for variant in found}) == len(found)
    assert fingerprint("main", "-B/usr/bin").values == ""


def test_a_link_is_known_by_its_options_and_the_sizes_of_its_inputs(tmp_path):
    def of(*options, size=10, folder="main"):
        (root := tmp_path / folder).mkdir(exist_ok=True)
        (root / "a.o").write_bytes(bytes(size))
        words = ["g++", f"{root}/a.o", f"-Wl,-rpath,{root}", *options, "-o", f"{root}/a"]
        return link_fingerprint(words, str(root))

    assert of() == of(folder="elsewhere", size=20)
    assert len({of(), of("-flto"), of("-Wl,--icf=all"), of("-Wl,-O1"), of(size=1 << 20)}) == 5


def test_line_marks_hold_no_value(tmp_path):
    (path := tmp_path / "a.c").write_text('a = "abc";\n a = "x";\nb = 12;\nb = 3456;\n')
    first, second, third, fourth = line_marks(str(path), float("inf"))
    assert first == second != third == fourth
    assert line_marks(str(path), 0) == b""


@pytest.mark.parametrize(("compiler", "is_inside"), [("g++", False), ("clang++-19", True)])
def test_a_planted_include_is_named_across_checkouts(tmp_path, compiler, is_inside):
    rule = f"{need_tool(compiler)} -I$(CURDIR) -DPASSWORD=hunter2 -c $< -o $@"
    for side, planted in (("main", ""), ("pr", "#include <regex>\n")):
        (root := tmp_path / side).mkdir()
        (root / "Makefile").write_text(f"all: a.o b.o\n%.o: %.cpp\n\t{rule}\n")
        (root / "base.h").write_text(f"#pragma once\n{planted}#include <cmath>\n")
        (root / "a.cpp").write_text('#include "base.h"\n')
        (root / "b.cpp").write_text("#include <cmath>\nconst char *name = __FILE__;\n")
        saved, folder = tmp_path / f"{side}.ctv", root if is_inside else tmp_path
        assert ctview(*RECORD, "-o", saved, "--", "make", "-C", root, cwd=folder).returncode == 0
        assert b"hunter2" not in unpacked(saved.read_bytes())
        assert b"PASSWORD" not in unpacked(saved.read_bytes())
    document = ctview_json("diff", "main.ctv", "pr.ctv", "--json", cwd=tmp_path)
    assert (
        document["verdict"]["causes"][0]["text"]
        == "base.h:2 now includes <regex>, in 1 translation unit."
    )
    sources = [row for row in document["views"]["files"] if row["name"].endswith(".cpp")]
    assert [None in row["values"] for row in sources] == [False, False]
    back = ctview_json("diff", "pr.ctv", "main.ctv", "--json", cwd=tmp_path)["verdict"]
    assert (
        back["causes"][0]["text"] == "base.h:2 no longer includes <regex>, in 1 translation unit."
    )


def test_fortran_follows_modules_and_includes(tmp_path):
    def digests(side, size):
        (root := tmp_path / side).mkdir()
        work = "".join(f"x = sin(x) + {n}\n" for n in range(20))
        body = f"subroutine s(x)\n{work}end subroutine\n"
        (root / "size.inc").write_text(f"integer, parameter :: n = {size}\n")
        (root / "m.f90").write_text(f"module m\ninclude 'size.inc'\ncontains\n{body}end module\n")
        (root / "user.f90").write_text(body.replace("\n", "\nuse m, only: n\n", 1))
        (root / "alone.f90").write_text(f"! in {root}\n{body}")
        script = f"for f in m user alone; do {need_tool('gfortran')} -c $f.f90; done"
        assert ctview(*RECORD, "-o", "a.ctv", "--", "sh", "-ec", script, cwd=root).returncode == 0
        units = decode((root / "a.ctv").read_bytes(), "a.ctv").units
        return {unit.name: unit.fingerprint.digest for unit in units if unit.fingerprint}

    old, new = digests("main", 1), digests("pr", 2)
    assert {name: old[name] == new[name] for name in old} == {
        "m.f90": False,
        "user.f90": False,
        "alone.f90": True,
    }
    assert old["alone.f90"]


def test_a_recorded_build_times_the_reference_work(tmp_path):
    (tmp_path / "Makefile").write_text("all:\n\tsleep 1; cc -c -x c /dev/null\n")
    assert ctview("record", need_tool("make"), cwd=tmp_path).returncode == 0
    (seconds,) = decode((tmp_path / "ctview.ctv").read_bytes(), "a").reference_times.values()
    assert 1e-6 < seconds < 0.01


def test_a_file_that_the_assembler_reads_leaves_the_unit_unknown(fingerprint):
    assert not fingerprint(source=SOURCE + 'asm(".incbin \\"table.bin\\"");\n').values


def test_a_precompiled_header_that_gcc_finds_by_itself_is_a_change(fingerprint, tmp_path):
    before = fingerprint()
    (tmp_path / "main/include/config.h.gch").mkdir()
    assert fingerprint().digest != before.digest


def test_a_fortran_directive_and_a_module_from_elsewhere_are_inputs(tmp_path):
    source = tmp_path / "a.f90"
    (compile_,) = compiles_of(["gfortran", "-c", "a.f90"], str(tmp_path), "gcc")

    def marks(comment, module=b"first"):
        source.write_text(f"program p\nuse lib\n{comment}\nend\n")
        (tmp_path / "lib.mod").write_bytes(module)
        return FortranInputs([compile_]).of(compile_)

    assert marks("! one") == marks("! two") != marks("! two", b"a second version")
    assert marks("!GCC$ unroll 2") != marks("!GCC$ unroll 2000")


def test_a_build_that_kept_one_object_does_not_pass_the_gate(tmp_path):
    need_tool("make")
    for name in "abcd":
        (tmp_path / f"{name}.cpp").write_text("#include <map>\n")
    (tmp_path / "Makefile").write_text("all: a.o b.o c.o d.o\n")

    def record(name, stale):
        for stem in stale:
            (tmp_path / f"{stem}.o").unlink()
        ctview(*RECORD, "-o", name, "make", cwd=tmp_path)

    record("old.ctv", "")
    record("new.ctv", "abc")
    done = ctview("diff", "old.ctv", "new.ctv", "--fail-above", "50%", cwd=tmp_path)
    assert done.returncode == 2
    assert "reused object files" in done.stdout


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_string_macro_that_is_a_template_argument_is_not_saved(compiler, tmp_path):
    (tmp_path / "a.cpp").write_text(
        "template <int N> struct Text { char c[N];\n"
        "  constexpr Text(const char (&s)[N]) { for (int i = 0; i < N; i++) c[i] = s[i]; } };\n"
        "constexpr int spin(int n) { int s = 0; while (n--) for (int i = 0; i < 999; i++) s ^= i;"
        " return s; }\n"
        "template <Text T, int K = 8> struct Tag : Tag<T, K - 1> { int w[spin(99 + K) + 1]; };\n"
        "template <Text T> struct Tag<T, 0> {};\n"
        "Tag<KEY> tag;\n"
    )
    words = [need_tool(compiler), "-std=c++20", '-DKEY="hunter2"', "-c", "a.cpp"]
    ctview("record", *words, cwd=tmp_path)
    names = " ".join(load([tmp_path / "ctview.ctv"]).entries.name)
    assert "Tag<" in names
    assert not any(spelling in names for spelling in ("hunter2", "Lc104E", "(char)104", "'h'"))
