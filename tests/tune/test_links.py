"""Changes that only show in the link: archive members, weak symbols and initializers."""

import pytest

from tests.tune.planted import Planted, left_out

pytestmark = pytest.mark.real_tools
PRINT = 'extern "C" int printf(const char *, ...);\n'
FILLERS = {f"{name}.cpp": f"int {name}() {{ return 0; }}" for name in "xyz"}

# The sources of a static library, the program's own, and why a source stays out of its group.
CASES = {
    "a member that registers itself": (
        {
            "a.cpp": "int &handlers() { static int count = 1; return count; }",
            "b.cpp": "int &handlers();\nnamespace { struct Add { Add() { handlers()++; } } add; }",
        },
        'int &handlers();\nint main() { printf("%d", handlers()); }',
        "static initializer uses `handlers()`",
    ),
    "a constructor function": (
        {
            "a.cpp": "int a() { return 1; }",
            "b.cpp": PRINT + '__attribute__((constructor)) static void hi() { printf("hi"); }',
        },
        'int a();\nint main() { printf("%d", a()); }',
        "static initializer uses `printf`",
    ),
    "a strong symbol that beats a weak one": (
        {"a.cpp": "int a() { return 1; }", "b.cpp": "int timeout() { return 0; }"},
        "int a();\n__attribute__((weak)) int timeout() { return 30; }\n"
        'int main() { printf("%d %d", a(), timeout()); }',
        "could replace that of main.cpp",
    ),
    "a test double": (
        {
            "a.cpp": "int now();\nint age() { return now() - 58; }",
            "b.cpp": "int now() { return 1; }",
        },
        'int age();\nint now() { return 100; }\nint main() { printf("%d", age()); }',
        "could replace that of main.cpp",
    ),
    "a weak reference": (
        {"a.cpp": "int a() { return 1; }", "b.cpp": "int hook() { return 2; }"},
        "int a();\n__attribute__((weak)) int hook();\n"
        'int main() { printf("%d %d", a(), hook ? hook() : 0); }',
        "could replace that of main.cpp",
    ),
    "a table in a section": (
        {
            "a.cpp": '__attribute__((section("plugins"), used)) int first = 1;',
            "b.cpp": '__attribute__((section("plugins"), used)) int second = 2;',
        },
        'extern int first;\nextern "C" int __start_plugins[], __stop_plugins[];\n'
        'int main() { printf("%d %d", first, int(__stop_plugins - __start_plugins)); }',
        "section plugins",
    ),
}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("case", CASES)
def test_a_member_that_could_change_a_link_stays_alone(tmp_path, case, compiler):
    members, main, why = CASES[case]
    files = members | FILLERS
    build = Planted(tmp_path, files | {"main.cpp": PRINT + main}, {"x": files}, compiler=compiler)
    before = build.build().run()
    result = build.tune("--only", "unity")
    build.follow(result)
    assert build.run() == before
    assert why in left_out(result, "unity")["b.cpp"]
    assert any({"x", "y", "z"} <= names for names in build.objects("x"))


def test_a_group_that_needs_what_no_program_provides_is_dropped_by_the_real_build(tmp_path):
    members = {
        "a.cpp": "int a() { return 1; }",
        "b.cpp": "int absent();\nint b() { return absent(); }",
    }
    main = {"main.cpp": PRINT + 'int a();\nint main() { printf("%d", a()); }'}
    build = Planted(tmp_path, members | FILLERS | main, {"one": members, "two": FILLERS}).build()
    result = build.tune("--only", "unity")
    build.follow(result)
    assert build.run() == "1"
    assert "absent" in left_out(result, "unity")["b.cpp"]
    assert (len(build.objects("one")), len(build.objects("two"))) == (2, 1)


def test_initializers_keep_their_order_around_a_source_that_stays_alone(tmp_path):
    def announces(name):
        return PRINT + f'static int {name} = printf("{name}");'

    files = {f"{name}.cpp": announces(name) for name in "abcde"}
    files["c.cpp"] += "\nstatic int b;"
    more = f"target_sources(prog PRIVATE {' '.join(files)})"
    files |= FILLERS | {"main.cpp": "int main() {}"}
    build = Planted(tmp_path, files, {"x": FILLERS}, more=more).build()
    result = build.tune("--only", "unity")
    build.follow(result)
    assert result["commands"]
    assert build.run() == "abcde"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "second",
    [
        '__attribute__((constructor)) static void b() { printf("b"); }',
        'inline int b = printf("b");',
        'template <class> int b = printf("b");\nint *used = &b<int>;',
    ],
)
def test_an_initializer_that_runs_out_of_turn_keeps_its_place(tmp_path, second, compiler):
    files = {"a.cpp": 'int a = printf("a");', "b.cpp": second, "c.cpp": 'int c = printf("c");'}
    files = {name: PRINT + text for name, text in files.items()}
    more = f"target_sources(prog PRIVATE {' '.join(files)})"
    files |= FILLERS | {"main.cpp": "int main() {}"}
    settings = {"more": more, "compiler": compiler, "flags": "-std=c++17"}
    build = Planted(tmp_path, files, {"x": FILLERS}, **settings).build()
    result = build.tune("--only", "unity")
    build.follow(result)
    assert result["commands"] and build.run() == "abc"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_build_with_a_sanitizer_is_verified_with_its_own_branches(tmp_path, compiler):
    files = {
        "a.cpp": "static int pick(int) { return 2; }\nint a() { return pick(0); }",
        "b.cpp": "#ifndef __has_feature\n#define __has_feature(name) 0\n#endif\n"
        "static inline int pick(long) { return 1; }\n"
        "#if defined __SANITIZE_ADDRESS__ || __has_feature(address_sanitizer)\n"
        "int b() { return pick(0); }\n#endif",
    } | FILLERS
    main = {"main.cpp": "int main() {}"}
    settings = {"compiler": compiler, "library_flags": {"x": "-fsanitize=address"}}
    result = (
        Planted(tmp_path, files | main, {"x": files}, **settings).build().tune("--only", "unity")
    )
    assert result["commands"] and "`b()` would change" in left_out(result, "unity")["b.cpp"]


def test_a_test_of_the_one_definition_rule_stays_a_unit_of_its_own(tmp_path):
    files = FILLERS | {"ranges-odr-test.cpp": "int second_unit;"}
    build = Planted(tmp_path, files | {"main.cpp": "int main() {}"}, {"x": files}).build()
    assert (
        "one-definition" in left_out(build.tune("--only", "unity"), "unity")["ranges-odr-test.cpp"]
    )
