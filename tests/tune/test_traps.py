"""Tunes builds that hold every trap, follows the printed commands, and runs the program."""

import re
from functools import cache
from types import SimpleNamespace

import pytest

from tests.support import need_tool
from tests.tune.planted import Planted, build_rules, left_out, plant, remedy, shell
from tests.tune.traps import LATE, UNITY, files_of, main_of

pytestmark = pytest.mark.real_tools
PCH = "precompiled-header"


def values(output):
    return dict(re.findall(r"^(\w+) = (.*)$", output, re.MULTILINE))


def first_include(trap):
    return trap.first.partition("\n")[0] + "\n"


def names_for(only):
    return [*LATE] if only == PCH else [*UNITY]


def runs(only, **tools):
    cases = [(tool, cc, name) for cc, tool in tools.items() for name in names_for(only)]
    return pytest.mark.parametrize(("tool", "compiler", "name"), cases)


def tuned(folder, tool, compiler, only):
    traps = {name: UNITY[name] for name in names_for(only)}
    files, libraries = {"main.cpp": main_of(traps)}, {}
    for name, trap in traps.items():
        files |= (own := files_of(name, trap, first_include(trap) if only == PCH else ""))
        libraries[name] = [file for file in own if not file.endswith(".h")]
    # With an option of its own, each library gets its own header.
    flags = {
        name: f"{traps[name].flags} -fmessage-length={900 + n}" for n, name in enumerate(traps)
    }
    build = Planted(folder, files, libraries, tool=tool, compiler=compiler, library_flags=flags)
    before = values(build.build().run())
    result = build.tune("--only", only)
    log = build.follow(result)
    after = values(build.run())
    return SimpleNamespace(build=build, before=before, after=after, result=result, log=log)


@pytest.fixture(scope="module")
def tuned_once(tmp_path_factory):
    return cache(lambda *key: tuned(tmp_path_factory.mktemp("traps"), *key))


@runs("unity", gcc="cmake-ninja", clang="cmake-make")
def test_unity_leaves_the_trap_out_and_groups_the_rest(tuned_once, tool, compiler, name):
    run = tuned_once(tool, compiler, "unity")
    assert run.after[name] == run.before[name]
    (why,) = (
        why for file, why in left_out(run.result, "unity").items() if file.startswith(f"{name}/")
    )
    assert UNITY[name].why in why
    assert any({f"{name}_third", f"{name}_fourth"} <= names for names in run.build.objects(name))


@runs(PCH, gcc="cmake-make", clang="cmake-ninja")
def test_a_header_is_precompiled_for_all_but_the_trap(tuned_once, tool, compiler, name):
    run, suffix = tuned_once(tool, compiler, PCH), LATE[name].suffix
    assert run.after[name] == run.before[name]
    assert remedy(run.result, PCH)["chosen"]
    assert LATE[name].why in left_out(run.result, PCH)[f"{name}/second.{suffix}"]
    users = re.findall(
        rf"-include.*cmake_pch.*/{name}/(\w+)\.{suffix}$", build_rules(run.build.folder), re.M
    )
    assert sorted(set(users)) == ["first", "fourth", "third"]
    assert "invalid-pch" not in run.log


def by_hand(folder, name, trap, *arguments):
    compiler = need_tool("g++" if trap.suffix == "cpp" else "gcc")
    main = f'int {name}_result(void);\nint main() {{ printf("= %d", {name}_result()); }}'
    unity = f'#include "{name}/first.{trap.suffix}"\n#include "{name}/second.{trap.suffix}"'
    files = {f"main.{trap.suffix}": f"#include <stdio.h>\n{main}", f"unity.{trap.suffix}": unity}
    plant(folder, files_of(name, trap) | files | {f"{name}/pch.h": first_include(trap)})
    line = f"{compiler} {trap.flags} -w main.{trap.suffix} {' '.join(arguments)}"
    return shell(f"{line} && ./a.out 2>/dev/null || echo failed", folder)


@pytest.mark.parametrize("name", UNITY)
def test_the_trap_is_real(tuned_once, tmp_path, name):
    trap, plain = UNITY[name], tuned_once("cmake-ninja", "gcc", "unity").before[name]
    forced = [by_hand(tmp_path, name, trap, f"unity.{trap.suffix}")]
    if name in LATE:
        forced += [by_hand(tmp_path, name, trap, f"-include {name}/pch.h {name}/second.*")]
    for output in forced:
        assert ("redefinition" if trap.breaks_the_compile else "= ") in output
        assert output != f"= {plain}"
        assert ("failed" in output) == trap.breaks_the_compile
