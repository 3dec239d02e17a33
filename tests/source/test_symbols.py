import os
import random
import re

import pytest
from elftools.elf.elffile import ELFFile

from ctview.source.binary.symbol_table import FunctionSymbol, SymbolTable
from ctview.source.binary.symbolizer import Binary, SourceFrame
from ctview.source.lookup.finder import Found, SourceFinder, SourceOptions

pytestmark = pytest.mark.real_tools

CPP = """\
volatile int sink;
namespace geo {
static inline __attribute__((always_inline)) void leaf(int i) {
  sink = i;
}
struct Grid {
  __attribute__((always_inline)) void fill(int n) { for (int i = 0; i < n; i++) leaf(i); }
  void run(int n);
};
__attribute__((noinline)) void Grid::run(int n) {
  fill(n);
}
static __attribute__((noinline)) void scale(long x) { sink = x; }
static __attribute__((noinline)) void scale(double x) { sink = x * 2; }
template <class T> __attribute__((noinline)) void put(T x, int by) { sink = sizeof x * by; }
template <class T> struct Box {};
}
void unused(int n) { geo::Grid().fill(n); geo::Grid().fill(n + sink); }
int main(int n, char **) {
  auto first = [](int i) __attribute__((noinline)) { sink = i + 1; };
  auto second = [](int i) __attribute__((noinline)) { sink = i + 2; };
  geo::Grid().run(n), geo::scale(long(n)), geo::scale(n * 0.5), first(n), second(n);
  geo::put(geo::Box<geo::Box<int>>(), 3);
}
"""
FORTRAN = """\
module plate
contains
  subroutine relax(u)
    real :: u(9)
    u = u / 2
  end subroutine
end module
program heat
  use plate
  real :: u(9) = 1
  call relax(u)
  print *, u
end program
"""


@pytest.fixture
def build(tmp_path, write, run):
    write("src/a.cpp", CPP)
    write("src/a.f90", FORTRAN)

    def build(command="g++ -O2 -g"):
        run(command, "src/a.f90" if "fortran" in command else "src/a.cpp", "-o", "program")
        return tmp_path / "program"

    return build


def code(path):
    """{file offset: address} for each byte of code."""
    with path.open("rb") as stream:
        text = ELFFile(stream).get_section_by_name(".text")
        return {text["sh_offset"] + at: text["sh_addr"] + at for at in range(text["sh_size"])}


def all_frames(path, root=None):
    binary = Binary(path, root)
    return [binary.frames_at_offset(offset) for offset in code(path)]


def names(stacks):
    return {frame.function for stack in stacks for frame in stack}


@pytest.mark.parametrize(
    "command",
    [
        "g++ -O0 -g",
        "g++ -O2 -gdwarf-4 -no-pie",
        "g++ -O2 -gdwarf-5 -gz",
        "g++ -O2 -g -flto",
        "g++ -O2 -g -shared -fPIC",
        "g++ -O2 -g -ffunction-sections -Wl,--gc-sections",
        "clang++-19 -O2 -gdwarf-4",
        "clang++-19 -O2 -gdwarf-5 -ffunction-sections -Wl,--gc-sections",
        "clang++-19 -O2 -g -gdwarf-aranges",
        "gfortran -O2 -gdwarf-4",
        "gfortran -O0 -gdwarf-5",
    ],
)
def test_every_address_agrees_with_addr2line(build, run, command):
    program = build(command)
    # GNU addr2line 2.40 loses the inlined calls in Clang's DWARF 5, and file names under LTO.
    tool = "llvm-addr2line-19" if "clang" in command or "lto" in command else "addr2line"
    printed = run(f"{tool} -a -i -e program", *map(hex, code(program).values()))
    expected = [
        [(file, int(line)) for file, line in re.findall(r"(?m)^(/.*):([1-9]\d*)", block)]
        for block in re.split(r"(?m)^0x\w+\n", printed)[1:]
    ]
    assert sum(map(bool, expected)) > 50
    assert [
        [(f.file, f.line) for f in frames if f.line] for frames in all_frames(program)
    ] == expected


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gdwarf64"])
def test_split_debug_information_gives_the_same_frames(
    tmp_path, write, build, run, compiler, version
):
    write(
        "b.cpp",
        CPP.replace("geo", "other")
        .replace("main", "go")
        .replace("unused", "idle")
        .replace("volatile", "extern volatile"),
    )
    command = f"{compiler} -O2 -g {version} b.cpp"
    expected = all_frames(build(command))
    assert max(map(len, expected)) == 3
    program = build(f"{command} -gsplit-dwarf")
    assert all_frames(program) == expected
    assert Binary(program).definitions("geo::Grid::run(int)") == [(f"{tmp_path}/src/a.cpp", 10)]

    first, second = sorted(tmp_path.glob("*.dwo"))
    if "64" not in version:
        run("llvm-dwp-19 -o kept.dwp", first, second)
    os.replace(first, second)  # one is missing now, and the other from another compile
    without = all_frames(program)
    assert max(map(len, without)) == 1 and any(f.line for frames in without for f in frames)
    if "64" not in version:
        os.replace(tmp_path / "kept.dwp", tmp_path / "program.dwp")
        assert all_frames(program) == expected


@pytest.mark.parametrize("method", ["zstd", "zlib", "zlib-gnu"])
def test_compressed_debug_information_gives_the_same_frames(build, run, method):
    program = build()
    expected, size = all_frames(program), program.stat().st_size
    run(f"objcopy --compress-debug-sections={method} program")
    assert program.stat().st_size < size
    assert all_frames(program) == expected


@pytest.mark.parametrize(
    ("compiler", "leaf"), [("g++", "geo::leaf"), ("clang++-19", "geo::leaf(int)")]
)
def test_inlined_frames_have_qualified_names(tmp_path, build, compiler, leaf):
    stacks, file = all_frames(build(f"{compiler} -O2 -g")), str(tmp_path / "src/a.cpp")
    assert [
        SourceFrame(leaf, file, 4),
        SourceFrame("geo::Grid::fill(int)", file, 7),
        SourceFrame("geo::Grid::run(int)", file, 11),
    ] in stacks
    assert [SourceFrame("geo::scale(double)", file, 14)] in stacks


@pytest.mark.parametrize("flags", ["-g", ""])
def test_fortran_names(build, flags):
    assert "plate::relax" in names(all_frames(build(f"gfortran {flags}")))


def test_objects_with_and_without_an_address_table(write, build, run):
    write("b.c", "int from_clang(int x) { return x * 3; }")
    run("clang-19 -g -c b.c")
    lines = {(f.function, f.line) for frames in all_frames(build("g++ -g b.o")) for f in frames}
    assert {("from_clang", 1), ("main", 22)} <= lines


def test_a_stripped_library_names_only_what_it_exports(build):
    stacks = all_frames(build("g++ -O0 -shared -fPIC -s"))
    assert [SourceFrame("geo::Grid::run(int)", None, None)] in stacks
    whole = all_frames(build("g++ -O0 -shared -fPIC"))
    assert "geo::scale(long)" in names(whole) - names(stacks)
    assert all(ours in ([], theirs) for ours, theirs in zip(stacks, whole, strict=True))


@pytest.mark.parametrize("place", ["beside", "folder", "build id"])
def test_separate_debug_files(tmp_path, build, run, place):
    program = build("g++ -O2 -g -Wl,--build-id=0xabcdef0123")
    expected = all_frames(program)
    run("objcopy --only-keep-debug --compress-debug-sections program a.debug")
    run("objcopy --strip-all --add-gnu-debuglink=a.debug program")
    target = {
        "beside": ".debug/a.debug",
        "folder": f"root/usr/lib/debug{tmp_path}/a.debug",
        "build id": "root/usr/lib/debug/.build-id/ab/cdef0123.debug",
    }[place]
    os.renames(tmp_path / "a.debug", tmp_path / target)
    assert all_frames(program, tmp_path / "root") == expected

    run("g++ -O0 -g src/a.cpp -o", target)  # one from another build
    assert not any(all_frames(program, tmp_path / "root"))


@pytest.mark.parametrize("dwz", ["dwz", "dwz -5"])
def test_debug_information_shared_by_dwz(tmp_path, build, run, dwz):
    program = build()
    expected = all_frames(program)
    run("cp program twin")
    run(f"{dwz} -m shared.debug program twin")
    assert (tmp_path / "shared.debug").exists()
    assert all_frames(program) == expected

    (tmp_path / "shared.debug").unlink()
    without_shared = all_frames(program)
    assert without_shared != expected
    run("g++ -O0 -g src/a.cpp -o other")
    run("cp other twin")
    run(f"{dwz} -m shared.debug other twin")  # one from another build
    assert all_frames(program) == without_shared


def test_damage_never_raises(tmp_path, build):
    program = build()
    data, offsets, chance = program.read_bytes(), list(code(program))[::16], random.Random(1)
    damaged, outcomes = tmp_path / "damaged", set()
    for _ in range(40):
        copy = bytearray(data)
        for _ in range(30):
            copy[chance.randrange(len(copy) * 2 // 3, len(copy))] = chance.randrange(256)
        damaged.write_bytes(copy)
        binary = Binary(damaged)
        binary.definitions("main")
        outcomes.add(any(f.line for offset in offsets for f in binary.frames_at_offset(offset)))
    assert outcomes == {True, False}
    damaged.write_bytes(data[:3000])
    os.mkfifo(tmp_path / "fifo")
    for path in (damaged, tmp_path / "fifo", tmp_path / "absent", tmp_path / "src/a.cpp"):
        assert Binary(path).frames_at_offset(offsets[0]) == []


@pytest.mark.parametrize("command", ["g++ -O2 -g", "g++ -O0 -gdwarf-4", "clang++-19 -O0 -g"])
def test_the_finder_uses_the_binary(tmp_path, build, run, command):
    finder = SourceFinder(SourceOptions(binary=build(command)))
    source = tmp_path / "src/a.cpp"
    expected = {
        "geo::Grid::run(int)": (10, 12),
        "geo::scale(long)": (13, 13),
        "__ZN3geoL5scaleEd": (14, 14),
        "void geo::put<geo::Box<geo::Box<int> > >(geo::Box<geo::Box<int> >, int)": (15, 15),
        "geo::put<geo::Box<geo::Box<int>>>(geo::Box<geo::Box<int>>, int) [clone .isra.0]": (15, 15),
        "_main": (19, 24),
    }
    for name, lines in expected.items():
        assert finder.function(name) == Found(source, *lines)
    assert finder.function("main", "a.cpp", 22) == Found(source, 22, 24)
    assert finder.function("geo::scale").guess == "1 of 2 of this name"
    lambdas = sorted(re.findall(r"(?m) [tT] (main::.*)", run("nm -C program")))
    assert [finder.function(name).line for name in lambdas] == [20, 21]


def test_the_finder_uses_a_fortran_binary(tmp_path, build):
    finder = SourceFinder(SourceOptions(binary=build("gfortran -g")))
    assert finder.function("__plate_MOD_relax") == Found(tmp_path / "src/a.f90", 3, 6)
    assert finder.function("MAIN__") == Found(tmp_path / "src/a.f90", 8, 13)


def test_a_useless_binary_is_explained(tmp_path, build):
    causes = {
        build("g++"): "with -g",
        tmp_path / "src/a.cpp": "not an ELF",
        tmp_path / "x": "No such",
    }
    for binary, cause in causes.items():
        assert cause in SourceFinder(SourceOptions(binary=binary)).function("main").advice


@pytest.mark.parametrize(
    "aliases", ["sin sinf32x sinf64 __sin", "malloc __libc_malloc", "open open64", "strchr index"]
)
def test_of_several_aliases_the_familiar_one_names_an_address(aliases):
    table = SymbolTable(FunctionSymbol(64, 16, name) for name in aliases.split())
    assert table.name_at(70) == aliases.split()[0]
