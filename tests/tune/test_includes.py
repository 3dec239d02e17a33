"""The remedy `includes`: which lines go, which move, which stay, and the patch."""

import subprocess
from types import SimpleNamespace

import pytest

from ctview.experiment.runner import Runner
from ctview.toolchain.compile import compiles_of
from ctview.tune.checks.object_code import comparable, digest_of
from ctview.tune.edited_tree import Edit, EditedTree, Tree
from ctview.tune.generated_text import MARK
from ctview.tune.include_lines import IncludeLines
from ctview.tune.project import MAKE, Project
from tests.support import need_tool
from tests.tune.planted import COMPILERS, Planted, remedy, shell, snapshot

pytestmark = pytest.mark.real_tools
both_compilers = pytest.mark.parametrize("compiler", COMPILERS)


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
    linkage = 'extern "C" ' * (suffix == "cpp")
    files = {
        "inc/shared.h": f"#pragma once\n{shared}\nint shared(void);",
        f"main.{suffix}": f"int a(void), b(void), c(void), d(void);\n{linkage}{main}",
        **sources,
        **(files or {}),
    }
    is_make = settings.get("tool") == "make"
    flags = f"-I{'inc' if is_make else '${CMAKE_SOURCE_DIR}/inc'} {settings.pop('flags', '')}"
    return Planted(folder, files, {"lib": list(sources)}, flags=flags, **settings).build()


def tuned(build, *options):
    """Follows the result, checks that the program does as before, and returns the remedy."""
    output, files = build.run(), snapshot(build.root / "inc") | snapshot(build.root / "src")
    result = build.tune(*options or ("--only", "includes"))
    if build.tool != "make":  # there, tune runs the user's own build first
        assert snapshot(build.root / "inc") | snapshot(build.root / "src") == files
    build.follow(result)
    assert build.build().run() == output
    return remedy(result, "includes")


def reasons(found):
    return "\n".join(each["why"] for each in found["left_out"])


@pytest.mark.parametrize(
    ("compiler", "tool", "flags"),
    [
        ("gcc", "cmake-ninja", "-g -Wall -Werror"),
        ("clang", "cmake-ninja", "-g -Wall -Werror"),
        ("gcc", "make", "-O2 -flto"),
        ("clang", "make", "-O2"),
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
        'inc/shared.h:2: #include "unused.h" goes.',
        'inc/shared.h:3: #include "rare.h" moves to src/c.c.',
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
        + "int twice(int);\nType *f();\n#ifndef N\n#define N 3\n#endif",
        dict.fromkeys("abcd", "return twice(N);"),
        {
            "inc/inlines.h": heavy("inlines", "inline int twice(int n) { return 2 * n; }"),
            "inc/switch.h": heavy("switch", "#define N 2"),
            "inc/type.h": heavy("type", "struct Type;"),
            "inc/unused.h": heavy("unused"),
        },
        suffix="cpp",
        compiler=compiler,
    )
    found = tuned(build)
    assert found["details"] == ['inc/shared.h:5: #include "unused.h" goes.']
    assert '"inlines.h" on line 2 stays: without it, the object code of' in reasons(found)
    assert '"switch.h" on line 3 stays: without it, the object code of' in reasons(found)
    assert '"type.h" on line 4 stays: inc/shared.h would not compile alone' in reasons(found)


def test_a_removal_uncovers_the_next_and_line_numbers_are_kept(tmp_path):
    files = {
        "inc/big.h": heavy("big"),
        "inc/outer.h": '#pragma once\n#include "big.h"\n' + heavy("outer"),
        "src/a.c": '#include "shared.h"\nint n = __LINE__;\nint a(void) { return sizeof big_1; }',
    }
    found = tuned(planted(tmp_path, '#include "outer.h"\n#include "big.h"', (), files))
    assert found["details"] == [
        'inc/shared.h:2: #include "outer.h" goes.',
        'inc/shared.h:3: #include "big.h" moves to src/a.c.',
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
    assert found["details"] == ["inc/shared.h:2: #include <unused.h> goes."]


def with_unused(folder, **settings):
    return planted(folder, '#include "unused.h"', (), {"inc/unused.h": heavy("unused")}, **settings)


def test_an_absolute_include_proves_nothing(tmp_path):
    found = tuned(with_unused(tmp_path, spelt=f'"{tmp_path}/inc/shared.h"'))
    assert "cannot lead to a copy" in reasons(found)
    assert "unused.h" in (tmp_path / "inc/shared.h").read_text()


def test_a_precompiled_header_of_the_project_proves_nothing(tmp_path):
    build = with_unused(tmp_path)
    shell("gcc inc/shared.h", tmp_path)
    found = tuned(build)
    assert "uses a precompiled header" in reasons(found)
    assert not found["chosen"]


@pytest.mark.parametrize("broken", ["return nothing;", '\n#include "absent.h"\n'])
def test_a_reader_that_does_not_compile_keeps_the_line(tmp_path, broken):
    build = with_unused(tmp_path)
    build.edit("src/d.c", "return 1;", broken)
    found = remedy(build.tune("--only", "includes"), "includes")
    assert "src/d.c" in reasons(found)
    assert not any("shared.h:" in each for each in found["details"])


def test_what_the_budget_cannot_prove_is_not_written(tmp_path):
    result = with_unused(tmp_path).tune("--only", "includes", "--budget", "110")
    assert result["spent"] <= 110
    assert '"unused.h" on line 2 stays: the budget' in reasons(remedy(result, "includes"))


@both_compilers
def test_edits_join_a_unity_build(tmp_path, compiler):
    build = with_unused(tmp_path, compiler=compiler)
    assert tuned(build, "--only", "unity,precompiled-header,includes")["chosen"]
    assert "unused.h" not in (tmp_path / "inc/shared.h").read_text()
    assert len(build.objects("lib")) == 1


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
    assert (found["chosen"], found["left_out"]) == (False, [])


@both_compilers
def test_the_digest_ignores_order_but_not_content(tmp_path, compiler):
    cc, _ = map(need_tool, (COMPILERS[compiler][0], "objdump"))
    f, g = "int x(void), y(void); int f(void) { return x(); }", "int g(void) { return 2; }"
    rest = 'const char *s = "text"; int zeros[4];'
    first = f + g + rest
    changes = [("return x", "return y"), ("2", "3"), ("text", "next"), ("[4]", "[5]")]
    changes += [("int g", "__attribute__((weak)) int g")]
    texts = [first, f"\n{g}\n{f}{rest}", *(first.replace(*each) for each in changes)]
    (compile_,) = compiles_of([cc, "-g", "-flto", "-c", "a.c"], str(tmp_path), compiler)
    digests = []
    with Runner(1) as runner:
        for text in texts:
            (tmp_path / "a.c").write_text(text)
            digests.append(digest_of(runner, runner.run(comparable(compile_)).output))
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
    tree = Tree(SimpleNamespace(project=Project(MAKE, str(root), str(root))))
    edited = EditedTree(tree, [Edit(each, 2, "<x>", "/x", (source,)) for each in headers])
    (tmp_path / "edits").write_bytes(f"{MARK}.\n\n".encode() + edited.patch())
    shell(f"{command} ../edits", root)
    assert {p.name: p.read_bytes() for p in root.iterdir()} == {n: f[1] for n, f in files.items()}
