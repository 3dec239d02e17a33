"""A recording tells which compiles repeat another, and which only look alike."""

import pytest

from ctview.analysis.findings import findings
from ctview.record.start import record
from tests.builds import recording
from tests.record.trees import write
from tests.support import need_tool

SOURCE = """#ifdef FAST
int fast;
#endif
int counter;
int next(void) { return ++counter; }
"""
FIRST = "gcc -O1 -g -c u.c -o one/u.o"


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (FIRST + " -MD -MF one/u.d", "gcc -O1 -g -c u.c -o u.o -MD -MF u.d", ["same flags"]),
        (FIRST, "cd one; gcc -O1 -g -c ../u.c -o v.o", ["same flags"]),
        (FIRST, "gcc -O1 -g -DUNUSED -Ione -c u.c", ["same text"]),
        (FIRST, "gcc -O1 -g -DFAST -c u.c", []),
        (FIRST, "gcc -O2 -g -c u.c", []),
        (FIRST, "gcc -O1 -g -fPIC -DFAST -c u.c", []),
        (FIRST, "sleep 0.1; echo 'int more;' >> u.c; gcc -O1 -g -c u.c", []),
        (FIRST, "gcc -O1 -g -fPIC -Du_EXPORTS -c u.c", ["static and shared"]),
        ("gcc -c u.c -fPIC -DPIC -o .libs/u.o", "gcc -c u.c -o u.o", ["libtool"]),
        ("gcc -c u.c -fPIC -DPIC -o .libs/u.o", "gcc -c u.c -o u.o; rm -r u.* .libs", []),
        ("gfortran -c f.f90 -o one/f.o", "gfortran -c f.f90", ["same flags"]),
    ],
)
def test_two_compiles_of_one_source(tmp_path, monkeypatch, first, second, expected):
    need_tool(first.split()[0])
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"u.c": SOURCE, "f.f90": "print *, 1\nend\n", "one/": "", ".libs/": ""})
    run = record(["sh", "-ec", f"{first}; {second}"], capture=True, log_jobs=True)
    assert run.wait_for_exit(60) and run.returncode == 0
    compiles = [unit for unit in run.snapshot().units if unit.facts.get("kind") == "compile"]
    assert len(compiles) == 2
    repeated = [unit for unit in compiles if "repeats" in unit.facts]
    assert [unit.facts["repeats"] for unit in repeated] == expected
    if expected in (["libtool"], ["static and shared"]):
        assert "-fPIC" not in repeated[0].fingerprint.flags
    elif expected:
        assert repeated[0].total["cpu"] == min(unit.total["cpu"] for unit in compiles)


def twice(**repeats):
    """Returns the finding of a build of 10 s and these repeats, each with its seconds."""
    jobs = {"main.c": (0, 10)}
    for kind, time in repeats.items():
        jobs[f"{kind}.c"] = 0, time, {"repeats": kind.replace("_", " ")}
    found = findings(recording(jobs, other_cpu=0))
    return next((finding for finding in found if finding.id == "compiled-twice"), None)


def test_a_static_library_is_not_added_to_the_saving():
    found = twice(same_flags=3, same_text=3, static_and_shared=4)
    assert found.title == "Compiling each source once would save 6.00 s (30%)."
    assert "4.00 s went to 1 compile that differed" in found.evidence


def test_libtool_gets_its_option_and_the_price():
    found = twice(libtool=9)
    assert "--disable-static" in found.title and "no static library" in found.advice
    assert found.action == "./configure --disable-static"


def test_a_small_repeat_is_no_finding():
    assert twice(same_flags=0.2) is None
