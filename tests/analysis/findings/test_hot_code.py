"""Findings on how hot code was compiled, from recordings of real programs."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

from ctview.analysis.findings import findings
from ctview.analysis.findings.in_order_sums import in_order_sums
from ctview.analysis.remarks.reasons import reason_for
from ctview.analysis.remarks.source_outline import Outline, Outlines
from ctview.load.files import load
from ctview.model.saving import save
from ctview.record.start import record
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.source.machine.inner_loops import machine_loops
from ctview.source.machine.line_addresses import file_code
from ctview.source.syntax.sums import reduction
from tests.support import need_tool, unavailable

real_tools = pytest.mark.real_tools
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 machine code")

IDS = {"unoptimized", "in-order-sum", "strided-loop"}
MAIN = """\
#include <time.h>
double a[1024][1024];
double kernel_(int *n, double a[][1024]);
int main(void) {
  int n = 1024;
  while (clock() < CLOCKS_PER_SEC * 0.7) kernel_(&n, a);
}
"""
# In both, the outer loop is at line 4 and the inner one at line 5.
C = """\
double kernel_(int *size, double a[][1024]) {{
  int n = *size;
  double s = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      {};
  return s;
}}
"""
FORTRAN = """\
real(8) function kernel(n, a) result(s)
  real(8) :: a(1024, 1024)
  s = 0
  do i = 1, n
    do j = 1, n
      {}
    end do
  end do
end
"""
C_SUM, FORTRAN_SUM = C.format("s += a[i][j] * a[0][j]"), FORTRAN.format("s = s + a(j, i) * a(j, 1)")
C_STRIDE, FORTRAN_STRIDE = C.format("a[j][i] += 1"), FORTRAN.format("a(i, j) = a(i, j) + 1")
SUMS = {"gcc": C_SUM, "clang-19": C_SUM, "gfortran": FORTRAN_SUM}
STRIDES = {"gcc": C_STRIDE, "clang-19": C_STRIDE, "gfortran": FORTRAN_STRIDE}
NAMES = {
    "gcc": "k.c",
    "clang-19": "k.c",
    "g++": "k.cpp",
    "clang++-19": "k.cpp",
    "gfortran": "k.f90",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(compiler, source, flags):
    """Builds the source with the flags, and its caller always without optimization."""
    Path("main.c").write_text(MAIN)
    Path(NAMES[compiler]).write_text(source)
    subprocess.run([need_tool("gcc"), "-g", "-c", "main.c"], check=True)
    command = [need_tool(compiler), "-g", *flags.split(), NAMES[compiler], "main.o", "-o", "k"]
    subprocess.run(command, check=True)


def profiled(compiler, source, flags):
    need_tool("objdump")
    build(compiler, source, flags)
    recording = record(["./k"], capture=True)
    assert recording.wait_for_exit(60) and recording.returncode == 0, list(recording.output)
    profile = recording.snapshot()
    if "lines" not in profile.views:
        unavailable(f"no samples: {profile.warnings}")
    return profile


def on_code(profile):
    return [finding for finding in findings(profile) if finding.id in IDS]


def ends_with_tune(finding):
    return finding.advice.endswith("`ctview tune --run COMMAND --build BUILD_COMMAND`.")


@real_tools
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", "-O2 -O0"), ("gcc", "-flto"), ("clang-19", ""), ("gfortran", "")],
)
def test_unoptimized_code_is_the_only_finding(compiler, flags):
    (finding,) = findings(profiled(compiler, SUMS[compiler], flags))
    assert finding.id == "unoptimized" and finding.stake > 0.4 and ends_with_tune(finding)


@real_tools
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", "-O0 -Og"), ("gcc", "-O2 -gno-record-gcc-switches"), ("clang-19", "-O1 -gdwarf-4"),
     ("clang-19", "-O2 -gline-tables-only"), ("clang-19", "-O2 -gdwarf-3")],
)  # fmt: skip
def test_optimized_code_with_an_unoptimized_caller_has_no_finding(compiler, flags):
    assert not on_code(profiled(compiler, C.format("a[i][j] += 1"), flags))


@real_tools
def test_unoptimized_fortran_is_found_without_the_costs_of_addresses():
    profile = profiled("gfortran", FORTRAN_SUM, "")
    for program in profile.programs:  # as in a profile from perf
        program.costs.clear()
    assert [finding.id for finding in on_code(profile)] == ["unoptimized"]


@real_tools
def test_a_later_build_is_not_judged():
    profile = profiled("gcc", C_SUM, "-O2")
    build("gcc", C_SUM, "-O0")
    assert not on_code(profile)


@real_tools
@x86_only
@pytest.mark.parametrize("level", ["-O2", "-O3"])
@pytest.mark.parametrize("compiler", SUMS)
def test_the_pragma_for_a_sum_vectorizes_it(compiler, level):
    profile = profiled(compiler, SUMS[compiler], level)
    (finding,) = on_code(profile)
    (found,) = in_order_sums(profile, SourceFinder(SourceOptions(), profile.inputs))
    assert finding.id == "in-order-sum" and ends_with_tune(finding)
    assert found.place == f"{NAMES[compiler]}:5" and 0.6 < found.share <= 1
    assert f"`{found.pragma}` above {found.place}" in finding.action

    def adds_vectors():
        return "addpd" in subprocess.check_output(["objdump", "-d", "k"], text=True)

    assert not adds_vectors()
    lines = SUMS[compiler].splitlines()
    lines.insert(4, found.pragma)
    assert not on_code(profiled(compiler, "\n".join(lines), f"{level} -fopenmp-simd"))
    assert adds_vectors()


COMPLEX = """\
#include <complex>
extern "C" double kernel_(int *size, std::complex<double> *a) {
  std::complex<double> s;
  for (int j = 0; j < *size * 64; j++)
    s += a[j];
  return s.real() * s.imag();
}
"""


@real_tools
@pytest.mark.parametrize(
    ("compiler", "source", "flags"),
    [
        ("gcc", C_SUM, "-O3 -ffast-math"),
        ("clang-19", C_SUM, "-O2 -ffast-math"),
        ("gfortran", FORTRAN_SUM, "-Ofast"),
        ("gcc", C.format("s += (long)a[i][j]").replace("double s", "long s"), "-O2"),
        ("gcc", C_SUM.replace("i++)\n", "i++)"), "-O2"),
        ("g++", COMPLEX, "-O2 -fno-tree-vectorize"),
        ("gcc", C_STRIDE.replace("= *size", "= 1024"), "-O3"),
        ("gcc", C.format("a[j][i] = a[i][j] + 1"), "-O2"),
    ],
    ids=["gcc", "clang", "gfortran", "integers", "one line", "class", "interchanged", "transpose"],
)
def test_a_loop_that_the_edit_would_not_help_has_no_finding(compiler, source, flags):
    assert not on_code(profiled(compiler, source, flags))


HIDDEN_STATE = """\
#define DRAG (0.001 * s)
#define RANDOM ((state = state * 1664525u + 1013904223u) * 0x1p-32)
#define FADING (weight *= 0.9999999)
extern "C" double kernel_(int *size, double *a) {{
  int n = *size * 64;
  double s = 0, weight = 1, &alias = s;
  unsigned state = n;
  for (int j = 0; j < n; j++)
    s += {};
  return s;
}}
"""


@real_tools
@x86_only
@pytest.mark.parametrize(("compiler", "flags"), [("g++", "-O2"), ("clang++-19", "-O2 -mfma")])
@pytest.mark.parametrize("term", ["a[j] - DRAG", "a[j] - alias", "RANDOM", "FADING", "a[j] * a[0]"])
def test_a_recurrence_that_the_source_hides_is_no_sum(compiler, flags, term):
    if "fma" in flags and " fma " not in Path("/proc/cpuinfo").read_text():
        flags = "-O2"
    found = on_code(profiled(compiler, HIDDEN_STATE.format(term), flags))
    assert [finding.id for finding in found] == (["in-order-sum"] if term == "a[j] * a[0]" else [])


@pytest.mark.parametrize(
    ("heading", "above", "can"),
    [
        ("constexpr int n = 4;\nfloat f(float *a)", "", True),
        ("float f(float *a)", "#pragma GCC unroll 4\n\n", False),
        ("constexpr\nfloat f(float *a)", "", False),
    ],
)
def test_no_pragma_is_offered_where_it_would_not_compile(heading, above, can):
    text = f"{heading} {{\nfloat s = 0;\n{above}for (int i = 0; i < 9; i++)\ns += a[i];\n}}\n"
    Path("k.cpp").write_text(text)
    outline = Outline(Path("k.cpp"))
    head, _ = outline.innermost_loop(text.count("\n") - 1)
    assert outline.can_take_directive(head) == can


@real_tools
@x86_only
@pytest.mark.parametrize("compiler", STRIDES)
def test_a_strided_loop_is_found_without_remarks(compiler):
    (finding,) = on_code(profiled(compiler, STRIDES[compiler], "-O2"))
    name = NAMES[compiler]
    assert finding.id == "strided-loop" and ends_with_tune(finding)
    assert finding.action.startswith(f"Swap the loops at {name}:4 and {name}:5")
    lines = STRIDES[compiler].splitlines()
    lines[3], lines[4] = lines[4], lines[3]
    assert not on_code(profiled(compiler, "\n".join(lines), "-O2"))


@real_tools
@x86_only
def test_a_loop_with_remarks_is_reported_once():
    save(profiled("gcc", C_STRIDE, "-O2 -fopt-info-vec-missed=remarks.txt"), Path("k.ctv"))
    assert [finding.id for finding in findings(load(["k.ctv", "remarks.txt"]))] == ["strided-loop"]


@pytest.mark.parametrize(
    ("name", "body", "clauses"),
    [
        ("k.c", "s = s - fabs(a[i][j])", "reduction(+:s)"),
        ("k.c", "{ double d = a[i][j]; s += d; q += d * d; }", "reduction(+:s,q)"),
        ("k.c", "{ d = a[i][j]; s = d * d + s; }", "reduction(+:s) lastprivate(d)"),
        ("k.c", "{ s += d; d = a[i][j]; }", None),
        ("k.c", "{ s += a[i][j]; a[i][j] = s; }", None),
        ("k.c", "s += s * a[i][j]", None),
        ("k.c", "s += *p++", None),
        ("k.c", "s += next_random(&seed)", None),
        ("k.c", "s += x[column[j]]", None),
        ("k.c", "s += a[j][i]", None),
        ("k.c", "s = a[i][j] > 0 ? 0 : 1 + s", None),
        ("k.c", "if (a[i][j] > 0) s += 1", None),
        ("k.f90", "S = S + 1 / abs(a(i, 1) - a(j, 1))", "reduction(+:s)"),
        ("k.f90", "s = s + Kernel(j, a)", None),
        ("k.f90", "if (j > i) s = s + a(j, i)", None),
    ],
)
def test_only_a_loop_that_shares_nothing_but_sums_gets_a_pragma(name, body, clauses):
    Path(name).write_text((C if name == "k.c" else FORTRAN).format(body))
    outline = Outline(Path(name))
    head, statements = outline.innermost_loop(5)
    found = reduction(head, statements, outline.function_names(), is_fortran=outline.is_fortran)
    assert (found and found.pragma.partition("omp simd ")[2]) == clauses


PAIRS = """\
subroutine pairs(x, f, n)
  real(8) :: x(n), f(n), s
  !$omp parallel do private(j, s) schedule(runtime)
  do i = 1, n
    s = 0
    do j = 1, i - 1
      s = s + 1 / (abs(x(i) - x(j)) + 1d-3)
    end do
    f(i) = s
  end do
end
"""


@real_tools
@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_an_innermost_loop_is_not_said_to_hold_others(level):
    Path("k.f90").write_text(PAIRS)
    command = [
        need_tool("gfortran"),
        level,
        "-fopenmp",
        "-fopt-info-vec-missed=r.txt",
        "-c",
        "k.f90",
    ]
    subprocess.run(command, check=True)
    profile = load(["r.txt"])
    outlines = Outlines(SourceFinder(SourceOptions(), profile.inputs))
    remarks = [remark for remark in profile.remarks if remark.loop in (6, 7)]
    assert any(re.search("nested|(inner|outer).loop", remark.message) for remark in remarks)
    for remark in remarks:
        reason = reason_for(remark, outlines)
        assert reason is None or "contains other loops" not in reason.meaning


@real_tools
@pytest.mark.parametrize(
    ("source", "flags", "wanted"),
    [
        (C_SUM, "-O2", (1, False, False)),
        (C_SUM, "-O3", (1, False, False)),
        (C_SUM, "-O3 -ffast-math", (0, True, False)),
        (C_STRIDE, "-O2", (0, False, True)),
        *((HIDDEN_STATE.format(term), "-O2", None) for term in ("a[j] - DRAG", "RANDOM", "FADING")),
    ],
)
def test_the_loops_of_aarch64_are_read(source, flags, wanted):
    Path("k.cpp").write_text(source)
    need_tool("aarch64-linux-gnu-objdump")
    command = [need_tool("aarch64-linux-gnu-g++"), "-g", "-shared", *flags.split(), "k.cpp"]
    subprocess.run(command, check=True)
    binary, path = Path("a.out").resolve(), Path("k.cpp").resolve()
    code = file_code(binary, path, SourceFinder(SourceOptions(binary=binary), [str(path)]))
    last = source.count("\n") - 2
    loop = machine_loops(code, [last - 1, last], {})[0]
    assert loop.is_straight and loop.has_other_state == (wanted is None)
    if wanted:
        assert (loop.scalar_sums, loop.sums_in_lanes, loop.takes_long_steps) == wanted
