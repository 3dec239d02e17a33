"""What must hold on every processor. It is small enough to run in an emulated guest."""

import os
import struct
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from ctview.live.processors import HOST
from ctview.load.files import load
from ctview.record.attach import attach
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.source.machine.disassembly import instructions
from ctview.source.machine.line_addresses import file_code
from tests.live.activity.roles import costs, record
from tests.live.gcc.driver import PLANTED
from tests.live.watched import final, started, until
from tests.support import ROOT, need_tool, row, rows, unavailable

pytestmark = pytest.mark.real_tools
SOURCE = ROOT / "tests/live/programs/portable.c"
IS_ARM = HOST.name == "AArch64"
CUT, GAP = "(cut stack)", "(callers may be missing)"


def steps(count):
    return "".join(
        f"if (x & {1 << n % 31}u) s[{n % 64}] += x * {n}; else x ^= s[(x + {n}) % 64] >> 3;"
        for n in range(count)
    )


def fortran_routine(name, count):
    body = "a = a + cshift(b, k) * t; t = t + sum(a); k = k + 1\n" * count
    return f"subroutine {name}(a, b, t, k)\nreal :: a(:), b(:), t\n{body}end subroutine\n"


# The planted culprits of the GCC sampler's own tests, at a size that an emulator can compile.
SMALL_PROJECT = {
    "light.hpp": "".join(f"struct Light{n} {{ int id; }};\n" for n in range(50)),
    "heavy.hpp": "".join(
        f"struct Heavy{n} {{ int id; int key() const {{ return id * {n} + id % 7; }} }};\n"
        for n in range(1000)
    ),
    "a.cpp": f"""#include "meta.hpp"
#include "light.hpp"
#include "heavy.hpp"
long tree = meta::Tree<11, 1>::size;
long chain = meta::Chain<40>::size;
constexpr int primes = meta::count_primes(5000);
constexpr int digits = meta::count_digits(5000);
unsigned stir(unsigned *s, unsigned x) {{ {steps(4)} return x; }}
unsigned scramble(unsigned *s, unsigned x) {{ {steps(100)} return x; }}
""",
    "b.c": f"""unsigned nudge(unsigned *s, unsigned x) {{ {steps(4)} return x; }}
unsigned churn(unsigned *s, unsigned x) {{ {steps(100)} return x; }}
""",
    "c.f90": "module grid\ncontains\n"
    + fortran_routine("poke", 1)
    + fortran_routine("relax", 10)
    + "end module\n",
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    for name, text in SMALL_PROJECT.items():
        (folder / name).write_text(text)
    (folder / "Makefile").write_text(
        f"all:\n\t{need_tool('g++')} -std=c++17 -O2 -I{PLANTED} -c a.cpp\n"
        f"\t{need_tool('gcc')} -O2 -c b.c\n\t{need_tool('gfortran')} -O1 -c c.f90\n"
    )
    return record(need_tool("make"), "-C", folder).report


@pytest.mark.parametrize(
    ("view", "side", "culprit"),
    [
        ("headers", "total", "heavy.hpp"),
        ("templates", "self", "meta::Tree"),
        ("instantiations", "total", "meta::Tree<11, 1>"),
        ("constexpr", "total", "meta::count_primes"),
    ],
)
def test_the_culprits_of_cxx_rank_first(build, view, side, culprit):
    ranked = costs(build, view, "cpu", side)
    assert os.path.basename(next(iter(ranked))) == culprit


@pytest.mark.parametrize(
    ("file", "culprit", "line"),
    [
        ("a.cpp", "scramble(unsigned int*, unsigned int)", 9),
        ("b.c", "churn", 2),
        ("c.f90", "grid::relax", 7),
    ],
)
def test_the_slowest_function_of_each_language_ranks_first(build, file, culprit, line):
    functions = [row for row in build["views"]["functions"] if (row["file"] or "").endswith(file)]
    slowest = max(functions, key=lambda row: row["self"]["cpu"])
    assert (slowest["name"], slowest["line"]) == (culprit, line)


@pytest.fixture(scope="module", params=["-O2", "-O2 -fomit-frame-pointer", "-O0"])
def program(tmp_path_factory, request):
    target = tmp_path_factory.mktemp("program") / f"portable{request.param.replace(' ', '')}"
    flags = [*request.param.split(), "-g", "-pthread"]
    if IS_ARM:
        flags.append("-mbranch-protection=standard")  # it signs return addresses
    subprocess.run([need_tool("gcc"), *flags, SOURCE, "-o", target], check=True)
    return target


@pytest.fixture(scope="module")
def run(program):
    return record(program)


@pytest.fixture(scope="module")
def stacks(run):
    """The CPU time of each stack of functions, outermost first."""
    profile, found, paths = load([run.file]), Counter(), []
    forest, entries = profile.stacks, profile.entries
    for node, entry in enumerate(forest.entry):
        path = paths[node - forest.up[node]] if forest.up[node] else ()
        paths.append((*path, entries.name[entry]) if entries.view[entry] == "functions" else path)
        if forest.own["cpu"][node] > 0:
            found[paths[-1]] += forest.own["cpu"][node]
    return found


def line_number(mark):
    lines = SOURCE.read_text().splitlines()
    (number,) = (number for number, text in enumerate(lines, 1) if text.endswith(f"/* {mark} */"))
    return number


def line(mark):
    return f"{SOURCE.name}:{line_number(mark)}"


def test_nearly_all_samples_reach_the_root(stacks):
    sampled = {path: time for path, time in stacks.items() if len(path) > 1}
    whole = sum(time for path, time in sampled.items() if CUT not in path and GAP not in path)
    print(f"{whole / sum(sampled.values()):.1%} of {sum(sampled.values()):.2f} s")
    assert whole >= 0.97 * sum(sampled.values()) > 0.5


@pytest.mark.parametrize(
    ("inner", "callers"),
    [
        ("leaf", ["main", "first_caller"]),
        ("leaf", ["main", "variable_frame"]),
        ("leaf", ["in_thread"]),
        ("compare", ["main", "sorts"]),
        ("reads_the_clock", ["main"]),
        ("leaf", ["main", "awaits_signal", "interrupted_leaf", "handler"]),
    ],
)
def test_unusual_frames_have_their_callers(stacks, inner, callers):
    wanted = [*callers, inner]
    matching = [path for path in stacks if [name for name in path if name in wanted] == wanted]
    assert sum(stacks[path] for path in matching if CUT not in path) > 0.005


def test_faults_land_on_their_lines(run):
    faults = costs(run.report, "lines", "minor_faults")
    for mark, pages in [("few", 100), ("many", 300), ("own", 200)]:
        assert faults[line(mark)] == pytest.approx(pages, rel=0.03)


def test_resident_memory_is_on_the_line_that_touched_it(program):
    with started(program, "touch") as process:
        feed = attach(process.pid, interval=0.1)
        until(lambda: blocked(feed.snapshot(), "waits"))  # so the sampler has begun
        process.stdin.write(b"\n")
        process.stdout.read(1)
        feed.stop()
        resident = row(final(feed), "lines", line("many"))["self"]["resident"]
    assert resident == pytest.approx(300 * os.sysconf("SC_PAGE_SIZE"), rel=0.05)


def watched_until(process, has_enough):
    """Returns the first snapshot of a process that has enough, or else the last one."""
    feed = attach(process.pid, interval=0.1)
    with suppress(AssertionError):  # the caller's own assertion says more
        until(lambda: has_enough(feed.snapshot()))
    feed.stop()
    return final(feed)


def blocked(profile, view, side="self"):
    return {row["name"]: row[side].get("blocked", 0) for row in rows(profile, view)}


def test_waits_have_their_cause_and_line(program):
    causes = {
        "sleep": "sleep",
        "poll": "sleep",
        "futex": "condition",
        "pipe": "pipe or socket",
        "lock": "long-held lock",
        "join": "thread or child",
    }
    if program.name.endswith("-O0"):  # it makes no tail calls
        causes["unoptimized futex"] = causes.pop("futex")
    wanted = {f"{cause} at {line(mark)}" for mark, cause in causes.items()}
    with started(program, "wait") as process:
        profile = watched_until(process, lambda seen: wanted <= blocked(seen, "waits").keys())
    assert wanted <= {name for name, time in blocked(profile, "waits").items() if time > 0}
    # Either of two calls may have led to this wait, but its outer callers are certain.
    assert blocked(profile, "lines", "total")[line("twice")] > 0
    assert not blocked(profile, "functions", "total").get(CUT)


def test_a_line_has_its_instructions(program):
    code = file_code(program, SOURCE, SourceFinder(SourceOptions(binary=program), [str(SOURCE)]))
    listing = [row.text for row in instructions(code, line_number("futex"))]
    assert any(text.endswith("<tail_calls_futex>") for text in listing), listing


def program_of_32_bits():
    """It spins, and then calls sigsuspend, whose number means another call to 64-bit programs."""
    if IS_ARM:  # mov r1, #1 << 26; subs r1, r1, #1; bne; mov r0, #1; mov r7, #72; svc 0
        words = (0xE3A01301, 0xE2511001, 0x1AFFFFFD, 0xE3A00001, 0xE3A07048, 0xEF000000)
        machine, flags, code = 40, 0x5000000, struct.pack("<6I", *words)
    else:  # mov ecx, 1 << 28; dec ecx; jnz; mov eax, 72; int 0x80
        machine, flags, code = 3, 0, bytes.fromhex("b900000010 49 75fd b848000000 cd80")
    base, headers = 0x10000, 52 + 32
    size = headers + len(code)
    fields = (2, machine, 1, base + headers, 52, 0, flags, 52, 32, 1, 0, 0, 0)
    header = struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\x01\x01\x01", *fields)
    return header + struct.pack("<8I", 1, 0, base, base, size, size, 5, base) + code


def test_a_32_bit_process_is_not_misread(tmp_path):
    path = tmp_path / "narrow"
    path.write_bytes(program_of_32_bits())
    path.chmod(0o755)
    try:
        with started(path):
            pass
    except OSError as error:
        unavailable(f"this machine runs no 32-bit programs: {error}")
    with started("sh", "-c", f"read go; exec {path}") as process:
        feed = attach(process.pid, interval=0.1)
        process.stdin.write(b"\n")
        until(lambda: any(name.startswith("sleep") for name in blocked(feed.snapshot(), "waits")))
        feed.stop()
        profile = final(feed)
    totals = {row["name"]: row["total"].get("cpu", 0) for row in rows(profile, "functions")}
    assert totals[CUT] >= totals["(unknown in narrow)"] > 0


def test_pauses_are_offered_only_where_they_can_be_hidden():
    refusing = [sys.executable, ROOT / "tests/refusing.py", "perf_event_open"]
    warnings = " ".join(record("true", options=["--pause"], launcher=refusing).report["warnings"])
    assert ("--pause has no effect on AArch64" in warnings) == IS_ARM
    assert ("by pausing the program" in warnings) != IS_ARM
    assert "forbids perf_event_open" in warnings
