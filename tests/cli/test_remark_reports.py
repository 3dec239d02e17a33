import csv
import io
import subprocess

import pytest

from tests.forked import ctview, ctview_json
from tests.support import ROOT, need_tool, unavailable

SAMPLE = ROOT / "samples" / "vectorize"
SMOOTH = (SAMPLE / "smooth.c").read_text()
GCC = ("-O2", "-fopt-info-vec-inline-optimized-missed")
CLANG = ("-O2", "-Rpass=loop-vec|inline", "-Rpass-missed=loop-vec", "-Rpass-analysis=loop-vec")
SUM = """\
void clear(int *a, int n)
{
    for (int i = 0; i < n; i++)
        a[i] = i;
}
float total(const float *a, int n)
{
    float sum = 0;
    for (int i = 0; i < n; i++)
        sum += a[i];
    return sum;
}
"""
SCAN = "void scan(double *p, int n) {\nfor (int i = 1; i < n; i++)\np[i] += p[i - 1];\n}\n"
SCATTER = """\
subroutine scatter(a, k, n)
  integer :: n, k, i
  real :: a(2 * n)
  do i = 1, n
    a(i + k) = a(i) * 2
  end do
end subroutine
"""


def compiled(folder, report, compiler, source, text, *flags):
    (folder / source).write_text(text)
    command = [need_tool(compiler), *flags, source]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    (folder / report).write_text(done.stderr)
    return folder / report


def diff(folder, compiler, source, texts, flags):
    """The source is edited in place between the two compiles."""
    reports = [
        compiled(folder, name, compiler, source, text, "-c", *flags)
        for name, text in zip(("old.txt", "new.txt"), texts, strict=True)
    ]
    changes = ctview_json("diff", "--json", *reports)["remarks"]
    return [
        (
            change["status"],
            change["function"],
            change["old"] and change["old"]["line"],
            change["line"],
        )
        for change in changes
    ]


@pytest.mark.real_tools
def test_restrict_shows_in_the_diff_though_every_line_moved(tmp_path):
    better = "\n" * 7 + SMOOTH.replace(
        "*out, const float *in", "*restrict out, const float *restrict in"
    )
    assert diff(tmp_path, "gcc", "smooth.c", (SMOOTH, better), GCC) == [
        ("gained", "smooth", 21, 28)
    ]
    text = ctview("diff", "old.txt", "new.txt", cwd=tmp_path).stdout
    assert "1 gained" in text
    assert "not vectorized → vectorized, 16 byte vectors" in text
    assert "| lost |" in ctview("diff", "--markdown", "new.txt", "old.txt", cwd=tmp_path).stdout
    assert "did not change" in ctview("diff", "old.txt", "old.txt", cwd=tmp_path).stdout


@pytest.mark.real_tools
def test_a_clang_pragma_shows_in_the_diff(tmp_path):
    better = SUM.replace("0;\n    for", "0;\n#pragma clang loop vectorize(enable)\n    for")
    ((status, function, old, _),) = diff(tmp_path, "clang-19", "sum.c", (SUM, better), CLANG)
    assert (status, function, old) == ("gained", "total", 9)


@pytest.mark.real_tools
def test_a_gcc_pragma_shows_beside_an_empty_report(tmp_path):
    better = '#pragma GCC optimize("O3")\n' + SUM
    found = diff(tmp_path, "gcc", "sum.c", (SUM, better), ("-O1", "-fopt-info-vec"))
    assert ("gained", "clear", None, 4) in found


@pytest.mark.real_tools
def test_a_fortran_directive_shows_in_the_diff(tmp_path):
    better = SCATTER.replace("  do i", "  !$omp simd\n  do i")
    flags = (*GCC, "-fopenmp-simd")
    ((status, function, old, _),) = diff(tmp_path, "gfortran", "s.f90", (SCATTER, better), flags)
    assert (status, function, old) == ("gained", "scatter", 4)


@pytest.mark.real_tools
def test_a_flag_that_stops_inlining_shows_in_the_diff(tmp_path):
    old = compiled(tmp_path, "old.txt", "gcc", "s.c", SMOOTH, "-c", *GCC)
    new = compiled(tmp_path, "new.txt", "gcc", "s.c", SMOOTH, "-c", *GCC, "-fno-inline")
    first = ctview_json("diff", "--json", old, new)["remarks"][0]
    assert (first["status"], first["function"], first["callee"]) == ("lost", "smooth", "mix")


@pytest.mark.real_tools
@pytest.mark.parametrize(("compiler", "flags"), [("gcc", GCC), ("clang-19", CLANG)])
def test_a_perf_profile_puts_the_hot_loop_first(tmp_path, compiler, flags):
    recurrence = SMOOTH.replace("mix(in[i - 1]", "mix(out[i - 1]").replace("100000", "10000")
    remarks = compiled(tmp_path, "remarks.txt", compiler, "smooth.c", recurrence, "-g", *flags)
    perf = need_tool("perf")
    record = [perf, "record", "-q", "-e", "cpu-clock", "-F", "499", "-o", "perf.data", "./a.out"]
    if subprocess.run(record, cwd=tmp_path, capture_output=True).returncode:
        unavailable("perf may not record here")
    for fields, basis in (([], "function"), (["-F", "+srcline"], "loop")):
        script = subprocess.check_output([perf, "script", "-i", "perf.data", *fields], cwd=tmp_path)
        (tmp_path / "perf.txt").write_bytes(script)
        document = ctview_json("report", "--json", tmp_path / "perf.txt", remarks)
        first = document["remarks"][0]
        assert (first["kind"], first["topic"], first["line"]) == ("missed", "vectorize", 21)
        assert first["cost_of"] == basis
        assert first["cost"] > document["total"]["cpu"] / 2
        assert "missed-vectorization" in [finding["id"] for finding in document["findings"]]


def test_the_table_in_print():
    only = ("report", SAMPLE, "--view", "remarks")
    text = ctview(*only, "--top", "1").stdout
    assert "smooth.c:21" in text
    assert "smooth.c:30" not in text
    assert "Functions" not in text
    assert "| smooth.c:21 | smooth |" in ctview(*only, "--markdown").stdout
    shown, everything, peak = (
        list(csv.DictReader(io.StringIO(ctview(*only, "--csv", *more).stdout)))
        for more in ([], ["--hidden"], ["--filter", "^peak$"])
    )
    assert (shown[0]["line"], shown[0]["cost_of"]) == ("21", "loop")
    assert peak == [row for row in shown if row["function"] == "peak"] != []
    said = len(ctview_json(*only, "--json")["remarks"])
    assert len(shown) < said == sum(int(row["count"]) for row in everything)
    assert len(ctview_json(*only, "--json", "--top", "2")["remarks"]) == 2


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("compiler", "flags", "source", "above", "text"),
    [
        ("clang-19", CLANG, "s.c", "\n\n", SCAN),
        (
            "gfortran",
            ("-O2", "-fopt-info-vec-missed"),
            "s.f90",
            "subroutine first\nprint *, 1\nend\n",
            SCATTER.replace("a(i + k) =", "print *,"),
        ),
    ],
    ids=["position", "temporary"],
)
def test_numbers_in_a_reason_are_no_change(tmp_path, compiler, flags, source, above, text):
    assert diff(tmp_path, compiler, source, (text, above + text), flags) == []
    assert any(words in (tmp_path / "old.txt").read_text() for words in ("accessed at", "dt_parm."))


@pytest.mark.real_tools
def test_text_and_records_of_one_compile_do_not_differ(tmp_path):
    flags = ("-O2", "-c", "-Rpass=.*", "-Rpass-missed=.*", "-Rpass-analysis=.*")
    source = SUM.replace("= i;", "= 0;")
    text = compiled(
        tmp_path, "r.txt", "clang-19", "s.c", source, *flags, "-fsave-optimization-record"
    )
    assert ctview_json("diff", "--json", text, tmp_path / "s.opt.yaml")["remarks"] == []


@pytest.mark.real_tools
@pytest.mark.parametrize(("compiler", "flag"), [("gcc", "-fopt-info"), ("clang-19", "-Rpass=.*")])
def test_a_loop_that_became_memset_is_not_a_loss(tmp_path, compiler, flag):
    old, new = (
        compiled(tmp_path, name, compiler, "s.c", SUM.replace("= i;", store), "-c", "-O3", flag)
        for name, store in (("old.txt", "= 1;"), ("new.txt", "= 0;"))
    )
    (change,) = (
        e for e in ctview_json("diff", "--json", old, new)["remarks"] if e["topic"] == "loop"
    )
    assert (change["status"], change["new"]["verdict"]) == ("changed", "replaced by a library call")
