"""The GCC sampler on real compilers."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from ctview.model.builder import ProfileBuilder
from tests.support import need_tool, row, rows

if sys.platform != "linux":
    pytest.skip("needs Linux", allow_module_level=True)

from ctview.live.gcc import line_maps, memory, program, reader, trees
from ctview.live.gcc import rows as gcc_rows
from ctview.live.gcc.memory import TornRead
from ctview.live.gcc.sampler import GccSampler, is_compiler
from tests.live.gcc.driver import (
    ARGUMENT_CASES,
    CULPRITS,
    PLANTED,
    instances_in,
    leaders,
    on_one_core,
    sample,
)

PROGRAMS = Path(__file__).parent / "programs"


def with_header(folder, text, *flags, **options):
    """Samples g++ on a file that includes deep.cpp on its second line."""
    Path(folder, "main.cpp").write_text(f'\n#include "deep.cpp"\n{text}\n')
    return sample([need_tool("g++"), f"-I{PROGRAMS}", *flags, "-c", "main.cpp"], folder, **options)


def sample_planted(compiler, folder):
    return sample([need_tool(compiler), "-std=c++17", "-O2", "-c", PLANTED / "planted.cpp"], folder)


@pytest.fixture(params=["g++-11", "g++-12", "aarch64-linux-gnu-g++"])
def cxx(request, sampled_once, tmp_path_factory):
    return sampled_once(sample_planted, request.param, tmp_path_factory.getbasetemp())


@pytest.mark.real_tools
@pytest.mark.retried(reason="uneven samples can swap close ranks")
def test_the_five_culprits_rank_first(cxx):
    assert leaders(cxx) == CULPRITS
    top = list(cxx.ranked("instantiations", "total"))[:4]  # the halves of the tree come close
    assert {"meta::Tree<14, 1>", "meta::detail::expand<8, 1>"} <= set(top)


@pytest.mark.real_tools
@pytest.mark.retried(reason="uneven samples shift the shares")
def test_each_culprit_is_charged_to_the_line_that_asks_for_it(cxx):
    lines = cxx.ranked("lines", "total")
    for line, view, name in [
        (4, "headers", str(PLANTED / "tables.hpp")),
        (8, "templates", "meta::Tree"),
        (11, "constexpr", "meta::count_primes"),
        (14, "templates", "meta::detail::expand"),
        (30, "functions", CULPRITS["functions"]),
    ]:
        cost = cxx.ranked(view, "total")[name]
        assert lines[f"planted.cpp:{line}"] == pytest.approx(cost, rel=0.1)


@pytest.mark.real_tools
def test_rows_know_their_place_and_their_samples(cxx):
    tree = row(cxx.profile, "templates", "meta::Tree")
    assert (tree["file"], tree["line"]) == (str(PLANTED / "meta.hpp"), 7)
    assert tree["self"]["samples"] > 10
    function = row(cxx.profile, "functions", CULPRITS["functions"])
    assert (function["file"], function["line"]) == (str(PLANTED / "planted.cpp"), 30)


@pytest.mark.real_tools
def test_phases_and_passes_each_add_up_to_the_total(cxx):
    for view in ("phases", "passes"):
        assert sum(cxx.ranked(view, "total").values()) == pytest.approx(cxx.profile.total["cpu"])


@pytest.mark.real_tools
def test_garbage_collection_is_charged_to_no_template_or_function(cxx):
    stacks, views = cxx.profile.stacks, cxx.profile.entries.view
    pauses = row(cxx.profile, "passes", "garbage collection")
    nodes = [node for node, entry in enumerate(stacks.entry) if entry == pauses["id"]]
    assert {views[stacks.entry[node - stacks.up[node]]] for node in nodes} == {"phases"}
    assert pauses["total"]["cpu"] < 0.3 * cxx.profile.total["cpu"]


@pytest.mark.real_tools
def test_it_says_what_it_is_doing_and_how_far_to_trust_it(cxx):
    assert "instantiating meta::Tree from planted.cpp:8" in cxx.doings
    assert "evaluating meta::count_primes from planted.cpp:11" in cxx.doings
    assert re.fullmatch(
        r".*GCC's figures are estimates from .*\nNote: .*lower bound.*", cxx.summary
    )


@pytest.mark.real_tools
@pytest.mark.retried(reason="uneven samples shift the shares")
def test_c_and_its_phases_agree_with_the_time_report(tmp_path):
    declarations = "".join(f"struct s{n} {{ int a, b; }} f{n}(int, long);\n" for n in range(60_000))
    (tmp_path / "many.h").write_text(declarations)
    flags = ["-O2", "-ftime-report", "-include", "many.h", "-c"]
    sampled = sample([need_tool("gcc"), *flags, PLANTED / "planted.c"], tmp_path)
    assert sampled.first("functions") == "churn"
    assert sampled.first("headers") == str(tmp_path / "many.h")
    for phase in ("phase parsing", "phase opt and generate"):
        times = re.search(rf"{phase} *: *([\d.]+) \(.*?\) *([\d.]+)", sampled.stderr).groups()
        assert sampled.ranked("phases")[phase] == pytest.approx(sum(map(float, times)), rel=0.1)


@pytest.mark.real_tools
def test_fortran(tmp_path):
    flags = ["-O1", "-ffree-line-length-none", "-c"]
    sampled = sample([need_tool("gfortran"), *flags, PLANTED / "planted.F90"], tmp_path)
    assert sampled.first("functions") == "grid::relax"
    assert sampled.first("lines") == "planted.F90:14"


@pytest.mark.real_tools
def test_link_time_optimization_keeps_class_scopes(tmp_path):
    steps = "".join(f"if (x & {n}u) s[{n % 64}] += x; else x ^= s[x % 64];" for n in range(1, 200))
    (tmp_path / "a.cpp").write_text(
        "\n\nnamespace n { struct C { unsigned s[64], f(unsigned); }; }\n"
        f"unsigned n::C::f(unsigned x) {{ {steps} return x; }}\n"
    )
    command = [need_tool("g++"), "-O2", "-flto", "-fPIC"]
    subprocess.run([*command, "-c", "a.cpp"], cwd=tmp_path, check=True)
    sampled = sample([*command, "-shared", "a.o"], tmp_path)
    assert sampled.first("functions") == "n::C::f(unsigned int)"
    assert sampled.first("lines") == "a.cpp:4"


@pytest.mark.real_tools
@on_one_core()
@pytest.mark.parametrize("compiler", ["g++-11", "g++-12"])
def test_template_arguments_are_the_demanglers_or_absent(compiler, tmp_path):
    command = [need_tool(compiler), "-std=c++17", "-c", PROGRAMS / "arguments.cpp"]
    named = sample(command, tmp_path).ranked("instantiations")
    slow = {name for name in named if name.endswith(("::run", "::also<true>"))}
    assert slow <= instances_in(tmp_path / "arguments.o")
    assert len(slow) == ARGUMENT_CASES


@pytest.mark.real_tools
def test_deep_recursion_keeps_stacks_short_and_costs_right(tmp_path):
    sampled = with_header(tmp_path, "int size = Even<800, 13>::size;")
    totals, depths = sampled.ranked("templates", "total"), []
    assert sampled.first("templates") == "Work"
    assert totals["Even"] >= totals["Odd"] >= totals["Work"] > 0.8 * totals["Even"]
    for node, up in enumerate(sampled.profile.stacks.up):
        depths.append(depths[node - up] + 1 if up else 0)
    assert max(depths) < 90


@pytest.mark.real_tools
def test_instantiations_that_last_are_listed_when_room_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr(gcc_rows, "_MOST_OF_ONE_TEMPLATE", 0)
    sampled = with_header(tmp_path, "int size = Work<12, 1>::size;")
    assert sampled.first("instantiations", "total") == "Work<12, 1>"
    assert "too many instantiations" in sampled.summary


@pytest.mark.real_tools
@on_one_core()
def test_a_system_header_is_charged_to_the_users_include(tmp_path):
    sampled = with_header(tmp_path, "#include <map>\n#include <sstream>")
    assert all(
        line["file"].startswith((str(tmp_path), str(PROGRAMS)))
        for line in rows(sampled.profile, "lines")
    )
    header = sampled.first("headers", "total")
    line = {"map": 3, "sstream": 4}[os.path.basename(header)]
    assert ".." not in header
    cost = sampled.ranked("headers", "total")[header]
    assert sampled.ranked("lines")[f"main.cpp:{line}"] == pytest.approx(cost, abs=0.02)


@pytest.mark.real_tools
def test_after_a_precompiled_header(tmp_path):
    shutil.copy(PROGRAMS / "deep.cpp", tmp_path / "deep.h")
    subprocess.run([need_tool("g++"), "-x", "c++-header", "deep.h"], cwd=tmp_path, check=True)
    (tmp_path / "deep.h").write_text("#error only the precompiled one will do\n")
    (tmp_path / "main.cpp").write_text('#include "deep.h"\nint size = Work<12, 1>::size;\n')
    sampled = sample(["g++", "-c", "main.cpp"], tmp_path)
    assert "instantiating Work from main.cpp:2" in sampled.doings


@pytest.mark.real_tools
@pytest.mark.parametrize("name", ["trees", '"trees.h"'])
def test_a_template_from_a_module_or_a_header_unit(name, tmp_path):
    trees = (
        "template <int D, int K> struct Tree : Tree<D - 1, 2 * K>, Tree<D - 1, 2 * K + 1> {};\n"
        "template <int K> struct Tree<0, K> {};\n"
    )
    (tmp_path / "trees.h").write_text(f"\n{trees}")
    (tmp_path / "trees.cpp").write_text(f"export module trees;\nexport {trees}")
    (tmp_path / "main.cpp").write_text(f"import {name};\n\nint size = sizeof(Tree<13, 1>);\n")
    command = [need_tool("g++"), "-std=c++20", "-fmodules-ts", "-c"]
    source = "trees.cpp" if name == "trees" else "trees.h"
    subprocess.run([*command, source], cwd=tmp_path, check=True)
    sampled = sample([*command, "main.cpp"], tmp_path)
    assert sampled.first("instantiations", "total") == "Tree<13, 1>"
    assert sampled.first("lines", "total") == "main.cpp:3"
    tree = row(sampled.profile, "templates", "Tree")
    assert (os.path.basename(tree["file"]), tree["line"]) == (source, 2)


@pytest.mark.real_tools
def test_instantiations_that_a_large_precompiled_header_left_pending(tmp_path):
    late = "template <class T> int late(T, ...) { return Work<13, sizeof(T)>::size; }"
    call = "inline int f() { return late(1,\n0); }"  # two lines need an ad hoc location
    (tmp_path / "pch.h").write_text(
        f'#include <bits/stdc++.h>\n#include "deep.cpp"\n{late}\n{call}\n'
    )
    command = [need_tool("g++"), f"-I{PROGRAMS}", "-x", "c++-header", "pch.h"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (tmp_path / "main.cpp").write_text('#include "pch.h"\n')
    passes = sample(["g++", "-fsyntax-only", "main.cpp"], tmp_path).ranked("passes")
    assert passes.get("template instantiation", 0) > passes.get("(unaccounted)", 0)


@pytest.mark.real_tools
@on_one_core()
def test_attaching_late_gives_names_and_leaves_out_earlier_time(tmp_path):
    sampled = with_header(tmp_path, "int size = Work<14, 1>::size;", after=0.15)
    assert sampled.first("instantiations", "total") == "Work<14, 1>"
    assert sum(sampled.ranked("phases").values()) == pytest.approx(
        sampled.profile.total["cpu"], abs=0.02
    )


@pytest.mark.real_tools
@pytest.mark.parametrize("broken", ["lines", "trees", "symbols", "reads", "fault"])
def test_what_cannot_be_read_gets_no_name_and_a_reason(broken, tmp_path, monkeypatch):
    def fail(*_):
        raise TornRead if broken == "reads" else ZeroDivisionError

    patch, reason = {
        "lines": ((line_maps, "LAYOUTS", line_maps.LAYOUTS[1:]), "no lines or headers"),
        "trees": ((program, "_INT", 0), "has no names"),  # char
        "symbols": ((program, "_NEEDED", (*program._NEEDED, "absent")), "lacks the symbols"),
        "reads": ((trees.Trees, "identifier", fail), "has no names"),
        "fault": ((reader.CompilerReader, "read", fail), "ZeroDivisionError"),
    }[broken]
    monkeypatch.setattr(*patch)
    sampled = with_header(tmp_path, "int size = Work<14, 1>::size;")
    assert reason in sampled.summary
    assert not sampled.ranked("templates")
    assert sum(sampled.ranked("passes").values()) == pytest.approx(sampled.profile.total["cpu"])


@pytest.mark.real_tools
def test_torn_samples_are_counted_and_keep_only_their_phase(tmp_path, monkeypatch):
    def torn(*_):
        raise TornRead

    monkeypatch.setattr(reader.Instantiations, "walk", torn)
    sampled = with_header(tmp_path, "int size = Work<12, 1>::size;")
    assert (sampled.first("phases"), sampled.first("passes")) == ("phase parsing", "(unaccounted)")
    assert re.search(r"any source code; [1-9]\d* samples? caught GCC", sampled.summary)


@pytest.mark.real_tools
def test_where_a_container_forbids_gathering_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_LIBC", {"process_vm_readv": lambda *_: -1})
    assert with_header(tmp_path, "int size = Work<11, 1>::size;").first("templates") == "Work"


@pytest.mark.real_tools
def test_a_newer_gcc_is_said_to_be_untested(tmp_path, monkeypatch):
    monkeypatch.setattr("ctview.live.gcc.sampler.NEWEST_TESTED", 6)
    assert "is newer than 6" in with_header(tmp_path, "int size = Work<10, 1>::size;").summary


@pytest.mark.real_tools
def test_a_compiler_that_may_not_be_read_still_has_its_time():
    cc1 = subprocess.check_output([need_tool("gcc"), "-print-prog-name=cc1"], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        os.chmod(shutil.copy(cc1, folder), 0o111)
        Path(folder, "a.c").write_text("".join(f"int f{n}() {{ return 1; }}" for n in range(300)))
        sample(["gcc", "-fsyntax-only", "a.c"], folder)  # imports what the other user may not read
        os.remove(Path(folder, "stderr.txt"))
        if (child := os.fork()) == 0:
            try:
                if os.getuid() == 0:
                    os.setuid(65534)
                sampled = sample(["gcc", f"-B{folder}/", "-c", "a.c"], folder)
                assert "no permission" in sampled.summary
                assert list(sampled.ranked("phases")) == ["(not sampled)"]
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_a_process_that_is_gone():
    child = subprocess.Popen(["true"])
    child.wait()
    builder = ProfileBuilder()
    sampler = GccSampler(builder)
    compiler = sampler.watch(child.pid, builder.add_unit("a.c", {"cpu": 0.5}))
    assert not compiler.sample()
    compiler.finish(0.5)
    sampler.settle()
    assert row(builder.build(), "phases", "(not sampled)")["total"]["cpu"] == 0.5
    assert sampler.summary() == []


def test_compilers_by_name():
    assert all(map(is_compiler, ["cc1", "cc1plus", "f951", "lto1", "lto1-ltrans"]))
    assert not any(map(is_compiler, ["g++", "cc", "lto-wrapper", "as"]))
