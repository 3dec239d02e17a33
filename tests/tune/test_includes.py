"""The remedy `includes`: which lines go, which move, which stay, and the patch."""

import re
import subprocess
import sys

import pytest

from ctview.experiment.runner import Runner
from ctview.toolchain.compile import compiles_of
from ctview.tune.generated_text import MARK
from ctview.tune.include_edits.edited_tree import Edit, EditedTree, SourceTree
from ctview.tune.include_edits.object_code import comparable, object_digest
from ctview.tune.include_edits.removable_lines import IncludeLines
from ctview.tune.project import MAKE, Project
from tests.support import need_tool
from tests.tune.planted import COMPILERS, Planted, remedy, shell, snapshot

pytestmark = pytest.mark.real_tools
both_compilers = pytest.mark.parametrize("compiler", COMPILERS)
# A library with a public folder of its own, so that the headers in inc/ are known to be private.
PUBLIC_API = "target_include_directories(lib PUBLIC api)\n"


@pytest.fixture(autouse=True)
def times_by_text(monkeypatch):
    command = [sys.executable, "-m", "tests.tune.text_times"]
    monkeypatch.setattr("tests.tune.planted.CTVIEW_WITH_MADE_UP_TIMES", command)


def heavy(name, more=""):
    """Returns a header with much text."""
    declarations = "".join(f"int {name}_{n}(int first, int second);\n" for n in range(100))
    return f"#pragma once\n{declarations}{more}"


def planted(folder, shared, bodies=(), files=None, *, suffix="c", spelt='"shared.h"', **settings):
    """Four sources read inc/shared.h, and the program prints what each returns."""
    need_tool("objdump")
    bodies = dict.fromkeys("abcd", "return 1;") | dict(bodies)
    sources = {
        f"src/{name}.{suffix}": f"#include {spelt}\nint {name}(void) {{ {body} }}"
        for name, body in bodies.items()
    }
    main = (
        'int printf(const char *, ...);\nint main() { printf("%d %d %d %d", a(), b(), c(), d()); }'
    )
    linkage = 'extern "C" ' if suffix == "cpp" else ""
    files = {
        "inc/shared.h": f"#pragma once\n{shared}\nint shared(void);",
        f"main.{suffix}": f"int a(void), b(void), c(void), d(void);\n{linkage}{main}",
        **sources,
        **(files or {}),
    }
    if settings.get("tool", "cmake").startswith("cmake"):
        settings.setdefault("more", PUBLIC_API)
    flags = f"-I{folder}/inc {settings.pop('flags', '')}"
    return Planted(folder, files, {"lib": list(sources)}, flags=flags, **settings).build()


def tuned(build, *options):
    """Applies the patch, checks that the program does as before, and returns the remedy."""
    output, files = build.run(), snapshot(build.root / "inc") | snapshot(build.root / "src")
    result = build.tune(*options or ("--only", "includes"))
    if build.tool != "make":  # there, tune runs the user's own build first
        assert snapshot(build.root / "inc") | snapshot(build.root / "src") == files
    found, patch = remedy(result, "includes"), build.root / "ctview-tuned/includes.patch"
    assert patch.exists() == (found["saving"] > 0)
    if patch.exists():
        shell(f"patch -p1 < {patch}", build.root)
    assert build.build().run() == output
    return found


def reasons(found):
    return "\n".join(f"{entry['file']}: {entry['why']}" for entry in found["left_out"])


@pytest.mark.parametrize(
    ("compiler", "tool", "flags"),
    [
        ("gcc", "cmake-ninja", "-g -Wall -Werror"),
        ("clang", "cmake-ninja", "-g -Wall -Werror"),
        ("gcc", "cmake-make", "-O2 -flto -DNDEBUG"),
    ],
)
def test_a_line_goes_and_another_moves(tmp_path, compiler, tool, flags):
    build = planted(
        tmp_path,
        '#include "unused.h"\n#include "rare.h"',
        {"b": "return sizeof __FILE__ + !__TIME__[0];", "c": "return RARE + 0 * __LINE__;"},
        {
            "inc/unused.h": heavy("unused", "static const int never[] = {1, 2};"),
            "inc/rare.h": heavy("rare", "enum { RARE = 7 };"),
        },
        compiler=compiler,
        tool=tool,
        flags=flags,
    )
    found = tuned(build)
    assert sorted(found["details"]) == [
        'inc/shared.h:2: Remove #include "unused.h".',
        'inc/shared.h:3: Move #include "rare.h" to src/c.c.',
    ]
    assert "(4 compiles)" in found["checked"]
    assert (tmp_path / "inc/shared.h").read_text() == "#pragma once\nint shared(void);\n"
    assert '"shared.h"\n#include "../inc/rare.h"\nint c' in (tmp_path / "src/c.c").read_text()


@both_compilers
def test_lines_stay_that_change_the_code_or_that_the_header_needs(tmp_path, compiler):
    names = ("inlines", "switch", "type", "unused")
    build = planted(
        tmp_path,
        "".join(f'#include "{name}.h"\n' for name in names)
        + "int twice(int);\nType *f();\nint pick(long);",
        dict.fromkeys("abcd", "return twice(2) + pick(1);"),
        {
            "inc/inlines.h": heavy("inlines", "inline int twice(int n) { return 2 * n; }"),
            "inc/switch.h": heavy("switch", "inline int pick(int) { return 2; }"),
            "inc/type.h": heavy("type", "struct Type;"),
            "inc/unused.h": heavy("unused"),
        },
        suffix="cpp",
        compiler=compiler,
    )
    found = tuned(build)
    assert found["details"] == ['inc/shared.h:5: Remove #include "unused.h".']
    assert '"inlines.h" on line 2 stays. Without the #include, the object code of' in reasons(found)
    assert '"switch.h" on line 3 stays. Without the #include, the object code of' in reasons(found)
    assert (
        '"type.h" on line 4 stays. Without the #include, inc/shared.h does not compile alone'
        in reasons(found)
    )


def test_a_removal_uncovers_the_next_and_line_numbers_are_kept(tmp_path):
    files = {
        "inc/big.h": heavy("big"),
        "inc/outer.h": '#pragma once\n#include "big.h"\n' + heavy("outer"),
        "src/a.c": '#include "shared.h"\nint n = __LINE__;\nint a(void) { return sizeof big_1; }',
    }
    found = tuned(planted(tmp_path, '#include "outer.h"\n#include "big.h"', (), files))
    assert found["details"] == [
        'inc/shared.h:2: Remove #include "outer.h".',
        'inc/shared.h:3: Move #include "big.h" to src/a.c.',
    ]


@pytest.mark.parametrize("spelt", ['"../inc/shared.h"', '"../linked/shared.h"', '"alias.h"'])
def test_a_trial_reads_the_copy_by_any_relative_way(tmp_path, spelt):
    (tmp_path / "src").mkdir()
    (tmp_path / "linked").symlink_to(tmp_path / "inc")
    (tmp_path / "src/alias.h").symlink_to(tmp_path / "inc/shared.h")
    found = tuned(
        planted(
            tmp_path,
            "#include <unused.h>\n#include <needed.h>",
            dict.fromkeys("abcd", "return NEEDED;"),
            {"inc/unused.h": heavy("unused"), "inc/needed.h": heavy("n", "#define NEEDED 4")},
            spelt=spelt,
        )
    )
    assert found["details"] == ["inc/shared.h:2: Remove #include <unused.h>."]


def with_unused(folder, **settings):
    return planted(folder, '#include "unused.h"', (), {"inc/unused.h": heavy("unused")}, **settings)


def test_an_absolute_include_proves_nothing(tmp_path):
    found = tuned(with_unused(tmp_path, spelt=f'"{tmp_path}/inc/shared.h"'))
    assert "cannot be redirected" in reasons(found)
    assert "unused.h" in (tmp_path / "inc/shared.h").read_text()


def test_a_precompiled_header_of_the_project_proves_nothing(tmp_path):
    build = with_unused(tmp_path)
    shell("gcc inc/shared.h", tmp_path)
    found = tuned(build)
    assert "uses a precompiled header" in reasons(found)
    assert not found["saving"]


@pytest.mark.parametrize("broken", ["return nothing;", '\n#include "absent.h"\n'])
def test_a_reader_that_does_not_compile_keeps_the_line(tmp_path, broken):
    build = with_unused(tmp_path)
    build.edit("src/d.c", "return 1;", broken)
    found = remedy(build.tune("--only", "includes"), "includes")
    assert "src/d.c" in reasons(found)
    assert not any("shared.h:" in line for line in found["details"])


def test_a_line_over_budget_says_how_much_more_it_needs(tmp_path):
    bodies = dict.fromkeys("abcd", "return sizeof shared();")
    build = planted(tmp_path, '#include "unused.h"', bodies, {"inc/unused.h": heavy("unused")})
    result = build.tune("--only", "includes", "--budget", "150")
    found = remedy(result, "includes")
    assert result["spent"] <= 150
    assert found["details"] == ["The budget was too small to verify an edit."]
    assert not (tmp_path / "ctview-tuned/includes.patch").exists()
    more = int(re.search(r"line 2 stays. The budget ran out.* about (\d+) s", reasons(found))[1])
    assert tuned(build, "--only", "includes", "--budget", 150 + 1.2 * more)["saving"] > 0


def test_a_line_that_saves_no_measurable_time_stays(tmp_path):
    files = {"inc/unused.h": heavy("unused"), "inc/free.h": heavy("takes_no_time")}
    found = tuned(planted(tmp_path, '#include "unused.h"\n#include "free.h"', (), files))
    assert found["details"] == ['inc/shared.h:2: Remove #include "unused.h".']
    assert '"free.h" on line 3 stays. Removing it saves no measurable time' in reasons(found)


def test_edits_are_dropped_if_whole_compiles_save_only_noise(tmp_path):
    found = tuned(with_unused(tmp_path, flags="-DSLOW_BACK_END"))
    assert not found["saving"]
    assert "saves no measurable time" in reasons(found)


INSTALL_API = PUBLIC_API + "install(FILES other/api.h DESTINATION include)"
MESON_API = "install_headers('other/api.h')\n"
INCLUDES_SHARED = '#ifdef OTHER\n#include "../inc/shared.h"\n#endif'


@pytest.mark.parametrize(
    ("tool", "more", "api", "reason"),
    [
        ("cmake-ninja", "install(FILES inc/shared.h DESTINATION x)", "", "It is installed"),
        ("cmake-ninja", "install(DIRECTORY inc/ DESTINATION x)", "", "It is installed"),
        (
            "cmake-ninja",
            "configure_file(inc/shared.h shared.h COPYONLY)\n"
            "install(FILES ${CMAKE_BINARY_DIR}/shared.h DESTINATION x)",
            "",
            "the name of an installed header",
        ),
        ("cmake-ninja", INSTALL_API, INCLUDES_SHARED, "A public header includes it"),
        ("cmake-ninja", PUBLIC_API + 'install(CODE "message(x)")', "", "an install script"),
        ("cmake-ninja", "target_include_directories(lib PUBLIC inc)", "", "public include folder"),
        (
            "cmake-ninja",
            "add_library(headers INTERFACE)\ntarget_include_directories(headers INTERFACE "
            "$<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/inc>)",
            "",
            "public include folder",
        ),
        ("cmake-ninja", "", "", "does not say which headers of that library are public"),
        ("cmake-ninja", PUBLIC_API, INCLUDES_SHARED, "other/api.h may include it"),
        ("meson", "install_headers('inc/shared.h')", "", "It is installed"),
        ("meson", MESON_API + "declare_dependency()", "", "public include folder"),
        ("meson", "", "", "does not say which headers of that library are public"),
        ("make", "", "", "a makefile does not say"),
    ],
)
def test_a_header_that_may_be_public_is_not_edited(tmp_path, tool, more, api, reason):
    files = {"inc/unused.h": heavy("unused"), "other/api.h": api}
    found = tuned(planted(tmp_path, '#include "unused.h"', (), files, tool=tool, more=more))
    assert re.search(f"inc/shared.h: Not edited.*{reason}", reasons(found))
    assert "unused.h" in (tmp_path / "inc/shared.h").read_text()


@pytest.mark.parametrize(("tool", "more"), [("cmake-ninja", INSTALL_API), ("meson", MESON_API)])
def test_a_header_that_is_not_installed_is_edited(tmp_path, tool, more):
    files = {"inc/unused.h": heavy("unused"), "other/api.h": "int api(void);"}
    found = tuned(planted(tmp_path, '#include "unused.h"', (), files, tool=tool, more=more))
    assert found["details"] == ['inc/shared.h:2: Remove #include "unused.h".']


def test_a_public_macro_keeps_its_header_and_a_source_is_still_edited(tmp_path):
    files = {
        "include/check.h": '#pragma once\n#include "report.h"\n#define CHECK(x) report_1(x, 0)',
        "include/report.h": heavy("report"),
        "inc/unused.h": heavy("unused"),
        "src/a.c": '#include "../include/check.h"\n#include "unused.h"\nint a(void) { return 1; }',
        "src/b.c": '#include "../include/check.h"\n#define B 1\nint b(void) { return B; }',
    }
    found = tuned(planted(tmp_path, "", (), files, tool="make"))
    assert "include/check.h: Not edited. It is in a folder named include." in reasons(found)
    assert 'src/a.c:2: Remove #include "unused.h".' in found["details"]
    assert "report.h" in (tmp_path / "include/check.h").read_text()


def with_config(folder, config, code, files=None, **settings):
    """Only src/a.c reads the heavy inc/config.h, and `code` starts its function."""
    source = f'#include "config.h"\n#include <limits.h>\nint a(void) {{\n{code}\nreturn 1; }}'
    files = {"inc/config.h": heavy("config", config), "src/a.c": source, **(files or {})}
    return planted(folder, "", (), files, **settings)


@pytest.mark.parametrize(
    ("config", "code", "reason"),
    [
        ("#ifndef NDEBUG\n#define SAFE\n#endif", "#ifdef SAFE\nreturn 2;\n#endif", "define SAFE"),
        ("#if OTHER\n#define SAFE\n#endif", "#if 0 || \\\n defined(SAFE)\n#endif", "define SAFE"),
        ('#if OTHER\n#include "other.h"\n#endif', "#if 0\n#elif LEVEL\n#endif", "define LEVEL"),
        ("#if OTHER\n#define SAFE 1\n#endif", "#define ON SAFE\n#if ON\n#endif", "define SAFE"),
        (
            "#if OTHER\n#define HAS_SAFE 1\n#endif",
            "#define HAS(x) HAS_##x\n#if HAS(SAFE)\n#endif",
            "define HAS_SAFE",
        ),
        ("#if OTHER\n#define _GNU_SOURCE\n#endif", "", "define _GNU_SOURCE"),
        ("", "#ifdef OTHER\nconfig_1(1, 2);\n#endif", "uses the name config_1"),
        ("", "#define RUN config_1(1, 2)\n#if OTHER\nRUN;\n#endif", "uses the name config_1"),
        ("", '#if OTHER\n#include "other.h"\n#endif', "inc/other.h uses the name config_2"),
        ("#if OTHER\n#include <absent.h>\n#endif", "#if OTHER\nbeep();\n#endif", "<absent.h>"),
    ],
)
def test_a_line_stays_that_conditional_code_may_need(tmp_path, config, code, reason):
    files = {"inc/other.h": "#define LEVEL config_2(1, 2)"}
    found = tuned(with_config(tmp_path, config, code, files, tool="make", flags="-DNDEBUG"))
    assert reason in reasons(found)
    assert "config.h" in (tmp_path / "src/a.c").read_text()


def test_guards_and_unrelated_conditions_keep_no_line(tmp_path):
    config = f"#ifndef CONFIG_H\n#define CONFIG_H\n{heavy('config')}#define UNUSED 1\n#endif"
    code = "#ifdef OTHER\nint other = 2; return other;\n#endif"
    found = tuned(with_config(tmp_path, "", code, {"inc/config.h": config}, tool="make"))
    assert 'src/a.c:1: Remove #include "config.h".' in found["details"]


@both_compilers
@pytest.mark.parametrize(
    ("flags", "code"),
    [("-DNDEBUG", "assert(LIMIT > 1);"), ("", "#ifdef NDEBUG\nreturn LIMIT;\n#endif")],
)
def test_a_line_stays_that_the_other_setting_of_ndebug_needs(tmp_path, compiler, flags, code):
    source = f'#include <assert.h>\n#include "config.h"\nint a(void) {{\n{code}\nreturn 1; }}'
    files = {"inc/config.h": heavy("config", "enum { LIMIT = 2 };"), "src/a.c": source}
    found = tuned(planted(tmp_path, "", (), files, tool="make", compiler=compiler, flags=flags))
    assert "src/a.c does not compile when NDEBUG is toggled" in reasons(found)
    shell("gcc -fsyntax-only -Iinc src/a.c; gcc -fsyntax-only -DNDEBUG -Iinc src/a.c", tmp_path)


@pytest.mark.parametrize(
    ("text", "removable"),
    [
        (
            "\ufeff\n#ifndef G\n#define G\n#include <a>//\n#if X\n#include <b>\n#endif\n#endif",
            [4],
        ),
        ("#ifndef X\n#include <a>\n#endif\n#include <b>\nint i;\n#include <c>", [4]),
        ("#ifndef X\n#define X 1\n#include <a>\n#endif\n#if Y\n#include <b>\n#endif\nint i;", []),
        ("#ifndef G\n#define G\n#else\n#include <a>\n#endif", []),
        ("#include <a> // IWYU pragma: keep\n#include <b> /* IWYU pragma: export */", []),
        (
            "// IWYU pragma: begin_keep\n#include <a>\n// IWYU pragma: end_keep\n#include <b>",
            [4],
        ),
        ("/*\n#include <a>\n*/\n#include <b> /* on\n*/\n#include NAME\n#include <c>", [7]),
    ],
)
def test_lines_that_are_left_alone(text, removable):
    assert list(IncludeLines(text.encode()).removable) == removable


def test_own_forwarding_and_unguarded_headers_are_left_alone(tmp_path):
    files = {
        "inc/a.h": heavy("own"),
        "inc/port.h": '#ifndef PORT\n#define PORT\n#include "big.h"\n#endif',
        "inc/big.h": heavy("big"),
        "inc/table.h": heavy("table").removeprefix("#pragma once"),
        "src/a.c": '#include "a.h"\n#include "port.h"\n#include "table.h"\nint a() { return 1; }',
    }
    found = tuned(planted(tmp_path, "", (), files))
    assert (found["saving"], found["left_out"]) == (0, [])


@both_compilers
def test_the_digest_ignores_order_but_not_content(tmp_path, compiler):
    cc, _ = map(need_tool, (COMPILERS[compiler][0], "objdump"))
    f, g = "int x(void), y(void); int f(void) { return x(); }", "int g(void) { return 2; }"
    rest = 'const char *s = "text"; int zeros[4];'
    first = f + g + rest
    changes = [("return x", "return y"), ("2", "3"), ("text", "next"), ("[4]", "[5]")]
    changes += [("int g", "__attribute__((weak)) int g")]
    texts = [first, f"\n{g}\n{f}{rest}", *(first.replace(*change) for change in changes)]
    (compile_,) = compiles_of([cc, "-g", "-flto", "-c", "a.c"], str(tmp_path), compiler)
    digests = []
    with Runner(1) as runner:
        for text in texts:
            (tmp_path / "a.c").write_text(text)
            digests.append(object_digest(runner, runner.run(comparable(compile_)).output))
    assert digests[0] == digests[1]
    assert len(set(digests)) == len(texts) - 1


@pytest.mark.parametrize("command", ["patch -p1 <", "git apply"])
def test_the_patch_keeps_odd_bytes_and_names(tmp_path, command):
    need_tool(command.split()[0])
    subprocess.run([need_tool("git"), "init", "-q", tmp_path], check=True)
    root = tmp_path / "below the top"
    root.mkdir()
    files = {
        "a b.h": (b"// caf\xe9\r\n#include <x>\r\nint a;\r\n", b"// caf\xe9\r\nint a;\r\n"),
        "q\"u'o\\te \u00e9.h": (b"\x0c\n#include <x>\nint a;", b"\x0c\nint a;"),
        "last.h": (b"#define A\n#include <x>", b"#define A\n"),
        "\u00e9.c": (b"#include <y>\r\nint b;", b"#include <y>\r\n#include <x>\r\nint b;"),
    }
    for name, (before, _) in files.items():
        (root / name).write_bytes(before)
    *headers, source = (str(root / name) for name in files)
    tree = SourceTree(Project(MAKE, str(root), str(root)), runner=None)
    edited = EditedTree(tree, [Edit(path, 2, "<x>", "/x", (source,)) for path in headers])
    (tmp_path / "edits").write_bytes(f"{MARK}.\n\n".encode() + edited.patch())
    shell(f"{command} ../edits", root)
    assert {p.name: p.read_bytes() for p in root.iterdir()} == {n: f[1] for n, f in files.items()}
