"""Loop nests in the wrong order: finding them in source, and following the advice."""

import re
import subprocess

import pytest

from ctview.analysis.findings import findings
from ctview.analysis.remarks.source_outline import Outline
from ctview.load.files import load
from tests.support import need_tool

FOR = "for (int {0} = 0; {0} < n; {0}++)".format


def c_nest(counters, body):
    loops = "\n".join(map(FOR, counters))
    return f"void f(int n, double a[n][n], double b[n][n]) {{\n{loops} {{\n{body}\n}}\n}}\n"


def fortran_nest(counters, body):
    loops = "".join(f"do {counter} = 1, n\n" for counter in counters)
    ends = "end do\n" * len(counters)
    return f"subroutine f(n, a, b); real(8) a(n, n), b(n, n)\n{loops}{body}\n{ends}end\n"


NESTS = {"k.c": c_nest, "k.f90": fortran_nest}


@pytest.mark.parametrize(
    ("name", "counters", "body", "expected"),
    [
        ("k.c", "ji", "a[i][j] += 1;", ("a[i][j]", "j", 2, None)),
        ("k.c", "ij", "a[i][j] += 1;", None),
        ("k.c", "ji", "s += p->x[(i + 1) * n + j];", ("x[(i+1)*n+j]", "j", 2, None)),
        ("k.c", "ij", "s += x[n * i + j];", None),
        ("k.c", "ji", "int k = j + n * i; if (s) x[k] = 0;", ("x[k]", "j", 2, None)),
        ("k.c", "ijk", "c[i][j] += a[i][k] * b[k][j];", ("b[k][j]", "j", 3, None)),
        ("k.c", "ikj", "c[i][j] += a[i][k] * b[k][j];", None),
        ("k.c", "ij", "a[i][j] = b[j][i];", ("b[j][i]", "i", 2, "a[i][j]")),
        ("k.c", "ri", "a[i][0] = x[2 * i];", None),
        ("k.f90", "ij", "a(i, j) = b(i + 1, j)", ("a(i,j)", "i", 2, None)),
        ("k.f90", "ji", "a(i, j) = max(j, i)", None),
        ("k.f90", "ji", "call g(j, i)", None),
        ("k.f90", "ijk", "c(i, j) = c(i, j) + a(i, k) * b(k, j)", ("a(i,k)", "i", 2, None)),
        ("k.f90", "ij", "x((i - 1) * n + j) = 0", None),
    ],
)
def test_the_inner_loop_is_judged_by_the_languages_layout(tmp_path, name, counters, body, expected):
    (tmp_path / name).write_text(NESTS[name](counters, body))
    outline = Outline(tmp_path / name)
    order = outline.wrong_order(1 + len(counters))
    assert (order and (order.access, order.outer, order.outer_line, order.upsets)) == expected
    assert outline.wrong_order(2) is None


@pytest.mark.parametrize(("body", "access"), [("a(i, :) = 0", "a(i,:)"), ("a(:, i) = 0", None)])
def test_a_row_of_a_fortran_array_is_strided(tmp_path, body, access):
    (tmp_path / "k.f90").write_text(fortran_nest("i", body))
    found = Outline(tmp_path / "k.f90").wrong_order(3)
    assert (found and found.access) == access


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("compiler", "name", "counters", "body"),
    [
        ("gfortran", "k.f90", "ij", "a(i, j) = a(i, j) / 2 + b(i, j)"),
        ("gcc", "k.c", "ji", "a[i][j] = a[i][j] / 2 + b[i][j];"),
        ("clang-19", "k.c", "ji", "a[i][j] = a[i][j] / 2 + b[i][j];"),
    ],
)
def test_the_advice_names_the_loop_to_move_in(tmp_path, compiler, name, counters, body):
    def found(counters):
        (tmp_path / name).write_text(NESTS[name](counters, body))
        flag = "-Rpass-missed=loop-vectorize" if "clang" in compiler else "-fopt-info-vec-missed"
        with open(tmp_path / "remarks.txt", "w") as remarks:
            command = [need_tool(compiler), "-O2", flag, "-c", name]
            subprocess.run(command, cwd=tmp_path, stderr=remarks, check=True)
        sample = f"k 1 1.0: 1000000 cpu-clock: 4010 f+0x1 (/bin/k)\n  {tmp_path / name}:4\n"
        (tmp_path / "perf.txt").write_text(sample)
        return findings(load([str(tmp_path / name) for name in ("perf.txt", "remarks.txt")]))

    (finding,) = found(counters)
    assert "is a strided access" in finding.advice and "restrict" not in finding.action
    innermost = re.search(r"the one over (\w) is innermost", finding.action)[1]
    swapped = counters.replace(innermost, "") + innermost
    assert not [finding for finding in found(swapped) if "strided" in finding.evidence]
