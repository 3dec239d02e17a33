"""Every `extern template` declaration that a finding can offer compiles."""

import re
import subprocess

import pytest

from ctview.analysis.findings import findings, repeated_work
from ctview.analysis.findings.repeated_work import class_of_member
from ctview.load.files import load
from ctview.record.start import record
from tests.support import corpus_file, need_tool, rows

COMPILERS = ("g++", "clang++-19")
STEPS = "".join(
    f"all.push_back(all[{n}]); seen[all.size() + {n}] = all.back();\n" for n in range(400)
)
HEADER = f"""#include <map>
#include <memory>
#include <string>
#include <vector>
namespace app {{
class Item {{ struct Hidden {{ int n; }}; public: std::vector<Hidden> hidden; std::string name; }};
template <class T, int N> struct Store {{
    void fill();
    std::vector<T> all;
    std::map<long, T> seen;
}};
template <class T, int N> void Store<T, N>::fill() {{ {STEPS} }}
template <int... N> void fill() {{ (Store<Item, N>().fill(), ...); }}
}}
"""
SOURCE = """#include "store.h"
void {}() {{ app::fill<-1, 0, 1>(); std::make_shared<app::Item>(); }}"""


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("Box<int>::open", "Box<int>"),
        ("a::Box<const a::B *, -3>::operator<<", "a::Box<const a::B *, -3>"),
        ("std::__1::set<int, std::__1::less<int> >::~set", "std::set<int, std::less<int> >"),
        ("std::vector<A>::_M_default_append", "std::vector<A>"),
        ("Box<int>", None),
        ("std::make_shared<A>", None),
        ("Box<int>::put<char>", None),
        ("std::_Rb_tree<int, int>::clear", None),
        ("std::allocator<std::_List_node<int>>::allocate", None),
        ("__gnu_cxx::new_allocator<int>::allocate", None),
        ("std::basic_string<char>::append", None),
        ("std::vector<std::unique_ptr<A>>::clear", None),
        ("Box<(anonymous namespace)::A>::open", None),
        ("Box<<lambda>>::open", None),
        ("Box<main()::Local>::open", None),
        ("Box<Pair<int, …>>::open", None),
        ("Box<Pair<int, ...>>::open", None),
        ("Box<Pair<int, int>::open", None),
    ],
)
def test_only_a_whole_public_class_is_named(name, owner):
    assert class_of_member(name) == owner


def assert_compiles(source, declarations):
    assert declarations
    text = "\n".join([f'#include "{source}"', *declarations, ""])
    for compiler in map(need_tool, COMPILERS):
        command = [compiler, "-std=c++17", "-fsyntax-only", "-xc++", "-"]
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[:3000]


def all_declarations(profile):
    owners = {class_of_member(row["name"]) for row in rows(profile, "instantiations")} - {None}
    return [f"extern template class {owner};" for owner in sorted(owners)]


@pytest.mark.real_tools
@pytest.mark.parametrize("name", ["clang14-words", "clang19-words", "clang23-words"])
def test_those_of_the_corpus_compile(name):
    trace = corpus_file(f"clang-time-trace/generated/{name}.json")
    assert_compiles(trace.parent / "src/words.cpp", all_declarations(load([str(trace)])))


@pytest.mark.real_tools
@pytest.mark.parametrize("compiler", COMPILERS)
def test_those_of_a_recording_compile(tmp_path, monkeypatch, compiler):
    monkeypatch.setattr(repeated_work, "_LEAST_SAVING", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store.h").write_text(HEADER)
    for name in "abc":
        (tmp_path / f"{name}.cpp").write_text(SOURCE.format(name))
    script = f"for each in a b c; do {need_tool(compiler)} -std=c++17 -c $each.cpp; done"
    recording = record(["sh", "-ec", script], capture=True)
    assert recording.wait_for_exit(120)
    profile = recording.snapshot()
    (found,) = (finding for finding in findings(profile) if finding.id == "extern-template")
    offered = re.findall(r"extern template class .*?;", found.action)
    assert any("app::Store<app::Item, " in declaration for declaration in offered)
    assert_compiles(tmp_path / "a.cpp", all_declarations(profile))
    defined = [declaration.removeprefix("extern ") for declaration in offered]
    assert_compiles(tmp_path / "store.h", offered + defined)
