"""The sampler's parts that need no perf events."""

import platform
import subprocess
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from ctview.analysis.findings import findings
from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.sheet import entry_sheet
from ctview.live.perf import reconcile
from ctview.live.perf.eh_frame import EhFrame, Rule
from ctview.live.perf.maps import AddressSpace, Mapping
from ctview.live.perf.reconcile import Method, Reconciler
from ctview.live.perf.tally import Tally
from ctview.live.perf.throttle import Throttle
from ctview.live.processors.aarch64 import AARCH64
from ctview.live.processors.x86_64 import X86_64
from ctview.model.builder import ProfileBuilder
from ctview.model.slice_log import LogContext
from ctview.model.unplaced import cut_warnings
from ctview.source.system_paths import is_installed, is_system_path
from tests.support import need_tool, rows, unavailable

BP, SP = X86_64.registers.bp, X86_64.registers.sp


@pytest.fixture(scope="module", params=[[], ["-Wl,--eh-frame-hdr"]], ids=["bare", "indexed"])
def program(tmp_path_factory, request):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        unavailable("unwinding is for Linux on x86-64")
    target = tmp_path_factory.mktemp("unwind") / "program"
    source = Path(__file__).parent / "programs" / "vector.cpp"
    flags = ["-O0", "-static", *request.param]  # libc brings hand-written rules
    subprocess.run([need_tool("g++"), *flags, source, "-o", target], check=True)
    return target


@pytest.mark.real_tools
def test_unwind_rules_agree_with_pyelftools(program):
    with program.open("rb") as stream:
        frames, elf = EhFrame(stream.fileno()), ELFFile(stream)
        (code,) = (load for load in elf.iter_segments("PT_LOAD") if load["p_flags"] & 1)
        shift, bases = code["p_vaddr"] - code["p_offset"], set()
        for entry in elf.get_dwarf_info().EH_CFI_entries():
            if not isinstance(entry, FDE) or b"S" in entry.cie["augmentation"]:
                continue
            end = entry["initial_location"] + entry["address_range"]
            for address, line in {line["pc"]: line for line in entry.get_decoded().table}.items():
                frame, bp = line["cfa"], line.get(BP)
                if address >= end:
                    continue
                rule = frames.rule_at(address - shift)
                is_usual = frame.reg in (BP, SP) and 16 in line and line[16].arg == -8
                if is_usual and (bp is None or bp.type == "OFFSET"):
                    assert rule[:3] == (frame.reg, frame.offset, bp.arg if bp else 0), hex(address)
                    assert rule.distance == address - entry["initial_location"]
                    bases.add(frame.reg)
                else:
                    assert rule and not isinstance(rule, Rule), hex(address)
    assert bases == {BP, SP}


@pytest.mark.real_tools
@pytest.mark.parametrize("size", [0, 20, 100, 5000])
def test_a_file_that_is_cut_short_has_no_rules(program, size, tmp_path):
    (tmp_path / "cut").write_bytes(program.read_bytes()[:size])
    with (tmp_path / "cut").open("rb") as stream:
        assert EhFrame(stream.fileno()).rule_at(4200) is None


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 10))))
def test_the_newest_mapping_of_an_address_wins(spans):
    space, expected = AddressSpace(), [None] * 41
    for number, (start, size) in enumerate(spans):
        space.add(Mapping(start, start + size, 0, 0, str(number), False, 0))
        expected[start : start + size] = [str(number)] * size
    assert [(found := space.at(address)) and found.name for address in range(41)] == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/usr/include/c++/12/bits/stl_vector.h", True),
        ("/usr/bin/../lib/gcc/x86_64-linux-gnu/12/include/emmintrin.h", True),
        ("/lib/x86_64-linux-gnu/libc.so.6", True),
        ("./string/../sysdeps/x86_64/multiarch/memset.S", True),
        ("C:\\Program Files (x86)\\Windows Kits\\10\\stdio.h", True),
        ("third_party/zlib/inflate.c", True),
        ("build/_deps/fmt-src/format.h", True),
        ("/usr/src/app/main.c", False),
        ("/usr/local/bin/server", False),
        ("/opt/game/lib/physics.c", False),
        ("/library_of_mine/include/book.h", False),
        ("lib/list.c", False),
    ],
)
def test_system_paths(path, expected):
    assert is_system_path(path) is expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/usr/include/stdio.h", True),
        ("/home/me/sysroot/usr/include/stdio.h", True),
        ("/home/me/gcc-14/include/c++/14/vector", True),
        ("C:\\mingw64\\include\\stdio.h", True),
        ("/home/me/game/third_party/zlib/inflate.c", False),
        ("/home/me/msystem/include/main.h", False),
    ],
)
def test_installed_paths_are_system_paths_but_not_a_projects_copies(path, expected):
    assert is_installed(path) is expected
    assert is_system_path(path) is (expected or "third_party" in path)


@given(st.lists(st.tuples(st.lists(st.floats(1, 300)), st.integers(0, 900), st.booleans())))
def test_rows_add_up_to_the_exact_total(rounds):
    builder, metric, counted = ProfileBuilder(), "minor_faults", 0
    ledger = Reconciler(builder, builder.add_unit("test", {}), LogContext())
    for weights, faults, overflowed in rounds:
        counted += faults
        stacks = {((None, place),): weight for place, weight in enumerate(weights)}
        tally = Tally({metric: stacks}, {metric: {"heap": sum(weights)}}, overflowed=overflowed)
        ledger.write(tally, {metric: counted}, {metric: counted + 7}, has_gaps=False, is_last=True)
        for view in ("functions", "mappings"):
            costs = [row["self"][metric] for row in rows(builder.snapshot(), view)]
            assert sum(costs) == counted + 7
            assert min(costs) >= 0


def test_a_slow_start_does_not_thin_the_first_samples():
    throttle = Throttle()
    throttle.affords_every_fault(True, spent=2.0, faults=0)
    assert throttle.share_to_keep(20) == 1
    assert throttle.share_to_keep(5000) < 0.1


def test_thinning_marks_the_column_and_takes_no_line_of_the_header():
    builder = ProfileBuilder()
    ledger = Reconciler(builder, builder.add_unit("test", {}), LogContext())
    totals = {"minor_faults": 5}
    ledger.write(Tally(thinned=True), totals, totals, has_gaps=False, is_last=True)
    profile = builder.snapshot()
    assert [warning[:26] for warning in profile.warnings] == ["Note: Samples were thinned"]
    sheet = entry_sheet(profile, whole_view(profile, "functions"), "minor_faults")
    assert sheet.columns[0].label.endswith("minor faults (est.)")


@pytest.mark.parametrize(
    ("processor", "action"),
    [
        (X86_64, "ctview record --pause -- PROGRAM"),
        (AARCH64, "sudo sysctl kernel.perf_event_paranoid=1"),
    ],
    ids=["x86-64", "AArch64"],
)
def test_pauses_are_advised_only_where_they_work(processor, action, monkeypatch):
    monkeypatch.setattr(reconcile, "HOST", processor)
    builder, totals = ProfileBuilder(), {"cpu": 5.0}
    ledger = Reconciler(builder, builder.add_unit("test", totals), LogContext())
    ledger.write(Tally(), {}, totals, method=Method.USER_EVENTS, has_gaps=False, is_last=True)
    profile = builder.snapshot()
    assert [finding.action for finding in findings(profile)] == [action]
    (warning,) = cut_warnings(profile)
    assert ("--pause" in warning) == (processor is X86_64)
