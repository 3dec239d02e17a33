"""The rows of a recorded program: inlined calls, instructions, stripped code and findings."""

import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from ctview.analysis.annotate.instructions import line_instructions
from ctview.analysis.findings import findings
from ctview.analysis.fold_inlined import fold_inlined
from ctview.load.files import load
from ctview.model.errors import CtviewError
from ctview.model.merge import merge
from ctview.model.saving import save
from ctview.record.start import record
from ctview.source.binary import debuginfod
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.source.machine import disassembly
from tests.pilot import opened
from tests.support import ctview_json, need_tool, row, rows, unavailable

pytestmark = pytest.mark.real_tools

SOURCE = """\
#include <time.h>
static inline __attribute__((always_inline)) double step(double x) {
  return 1 / (x + 1) + 1 / (x + 2);
}
__attribute__((noinline)) double kernel(double x) {
  for (int i = 0; i < 1000000; i++)
    x = step(x);
  return x;
}
int main(int count, char **words) {
  double x = count;
  while (clock() < CLOCKS_PER_SEC * 0.4) x = kernel(x);
  return x < 0;
}
"""
SUM = """\
#include <time.h>
int main(void) {
  double sum = 0;
  while (clock() < CLOCKS_PER_SEC * 0.4) {
    #pragma omp parallel for num_threads(THREADS) CLAUSE
    for (int i = 1; i < 2000000; i++) {
      GUARD
      sum += 1.0 / i;
    }
  }
  return sum < 0;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    Path("a.c").write_text(SOURCE)
    build()


def build(*flags):
    subprocess.run([need_tool("gcc"), "-O2", "-g", *flags, "a.c", "-o", "a"], check=True)


def recorded(*command):
    recording = record(list(command), capture=True)
    assert recording.wait_for_exit(60) and recording.returncode == 0, list(recording.output)
    return recording.snapshot()


def sampled(program="./a"):
    profile = recorded(program)
    if "functions" not in profile.views:
        unavailable(f"no samples: {profile.warnings}")
    return profile


def hottest(profile, view="functions"):
    return max(rows(profile, view), key=lambda cells: cells["self"].get("cpu", 0))["name"]


def cpu(profile, view, name, side="self"):
    return row(profile, view, name)[side]["cpu"]


def test_folding_moves_an_inlined_call_to_its_function():
    whole = sampled()
    for profile in (whole, merge([whole, whole])):
        folded = fold_inlined(profile)
        assert (hottest(profile), hottest(folded)) == ("step", "kernel")
        assert "step" not in {cells["name"] for cells in rows(folded, "functions")}
        both = cpu(profile, "functions", "step") + cpu(profile, "functions", "kernel")
        assert cpu(folded, "functions", "kernel") == pytest.approx(both)
        assert rows(folded, "lines") == rows(profile, "lines")
    save(whole, Path("a.ctv"))
    printed = ctview_json("report", Path("a.ctv").absolute(), "--json", "--fold-inlined")
    assert printed["views"]["functions"][0]["name"] == "kernel"


def test_instructions_add_up_to_their_line_until_the_program_is_rebuilt(monkeypatch):
    need_tool("objdump")
    save(sampled(), Path("a.ctv"))
    profile, source = load(["a.ctv"]), Path("a.c").absolute()

    def listed(line, binary=None):
        return line_instructions(
            profile, "cpu", source, line, SourceFinder(SourceOptions(binary=binary))
        )

    assert any("divsd" in instruction.text for instruction in listed(3))
    assert sum(instruction.cost for instruction in listed(3)) == pytest.approx(
        cpu(profile, "lines", "a.c:3")
    )
    assert sum(instruction.cost for instruction in listed(7)) == pytest.approx(
        cpu(profile, "lines", "a.c:7", "total")
    )
    expected = listed(3)
    with monkeypatch.context() as patch:
        patch.setattr(disassembly, "_MOST_LINES", len(expected) - 1)
        assert (
            listed(3)[:-1]
            == [instruction for instruction in expected if instruction.cost][: len(expected) - 1]
        )
    shutil.copy("a", "kept")
    build("-O1")
    with pytest.raises(CtviewError, match="a was rebuilt"):
        listed(3)
    assert listed(3, Path("kept")) == expected
    assert not any(instruction.cost for instruction in listed(3, Path("a")))


async def test_the_keys_fold_and_show_instructions():
    need_tool("objdump")
    async with opened(sampled(), size=(100, 40)) as app:
        await app.choose("Functions")
        assert app.current == "step"
        await app.press("v", "d")
        assert re.search(r"\d% +[0-9a-f]+  \w+sd", app.text("pane"))
        await app.press("escape", "f")
        assert app.names[0] == "kernel" and "inlined folded" in app.text("header")
        await app.press("f")
        assert app.names[0] == "step"


def test_a_loop_has_the_cost_of_what_was_inlined_into_it():
    build("-fopt-info-vec-missed=remarks.txt")
    save(sampled(), Path("a.ctv"))
    profile = load(["a.ctv", "remarks.txt"])
    (finding,) = findings(profile)
    assert finding.id == "missed-vectorization" and "a.c:6" in finding.title
    assert finding.stake >= cpu(profile, "lines", "a.c:3") > 0.1


def strip():
    """Returns the row that `kernel` gets without symbols."""
    symbols = subprocess.check_output([need_tool("nm"), "a"], text=True)
    subprocess.run(["objcopy", "--only-keep-debug", "a", "kept"], check=True)
    subprocess.run(["strip", "a"], check=True)
    return f"+{int(re.search(r'(?m)^(.+) T kernel$', symbols)[1], 16):#x}"


def test_a_stripped_system_file_says_how_to_get_its_symbols():
    start = strip()
    Path("third_party").mkdir()
    shutil.copy("a", "third_party/liba.so.5.4.1")
    profile = sampled("third_party/liba.so.5.4.1")
    assert hottest(profile) == f"liba.so.5{start}"
    (advice,) = (warning for warning in profile.warnings if "stripped" in warning)
    assert "liba.so.5.4.1" in advice and "DEBUGINFOD_URLS" in advice


@contextmanager
def server(monkeypatch, content):
    """Answers every request with `content`, or never if that is None."""
    need_tool("debuginfod-find")
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if content is None:
                over.wait()
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{listening.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("fetched").absolute()))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=listening.serve_forever).start()
        try:
            yield
        finally:
            over.set()
            listening.shutdown()


def test_debuginfod_names_a_stripped_program(monkeypatch):
    monkeypatch.setattr(debuginfod, "_PATIENCE", 60)
    strip()
    with server(monkeypatch, Path("kept").read_bytes()):
        profile = sampled()
    assert (hottest(profile), hottest(profile, "lines")) == ("step", "a.c:3")


def test_debuginfod_is_not_trusted_with_another_build(monkeypatch):
    other = Path("a").read_bytes()
    build("-O1")
    start = strip()
    with server(monkeypatch, other):
        assert hottest(sampled()) == f"a{start}"


def test_a_silent_debuginfod_is_given_up(monkeypatch):
    start = strip()
    with server(monkeypatch, None):
        profile = sampled()
    assert hottest(profile) == f"a{start}"
    assert any("debuginfod-find debuginfo" in warning for warning in profile.warnings)


def test_a_critical_section_is_openmp_overhead_and_a_reduction_is_not():
    Path("a.c").write_text(SUM)
    build("-fopenmp", "-DTHREADS=2", "-DCLAUSE=", '-DGUARD=_Pragma("omp critical")')
    (finding,) = (finding for finding in findings(sampled()) if finding.id == "openmp-overhead")
    assert "called from a.c:7" in finding.evidence
    build("-fopenmp", "-DTHREADS=1", "-DCLAUSE=reduction(+:sum)", "-DGUARD=")
    assert findings(sampled()) == []


def test_make_that_compiles_nothing_has_its_program_profiled():
    Path("a.c").write_text(SOURCE.replace("0.4", "2"))  # sampling begins late on a busy machine
    build()
    Path("Makefile").write_text("bench: a\n\t./a\n")
    profile = recorded(need_tool("make"), "bench")
    assert hottest(profile) == "step" and "files" not in profile.views
    assert any("No compiler was seen" in warning for warning in profile.warnings)
    named = sum(cells["self"].get("cpu", 0) for cells in rows(profile, "functions"))
    assert 1.99 < profile.total["cpu"] == pytest.approx(named, abs=0.1)
    assert profile.exit_status == 0 and profile.total["wall"] == profile.elapsed


@pytest.mark.parametrize(
    ("recipe", "jobs"),
    # With <regex>, the compile is too long for a late scan to miss.
    [("./a; gcc -x c++ -include regex -c a.c", 2), ("./a & ./a; wait", 2)],
)
def test_make_that_goes_on_to_compile_or_runs_jobs_side_by_side_is_a_build(recipe, jobs):
    Path("Makefile").write_text(f"all:\n\t{recipe}\n")
    profile = recorded(need_tool("make"))
    assert len(profile.units) == jobs + 1
    assert "step" not in profile.entries.name
