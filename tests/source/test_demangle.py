import subprocess
import sys

import numpy
import pytest

from ctview.source import demangle_server
from ctview.source.demangle import MAX_SYMBOL_LENGTH, demangle
from tests.support import need_tool


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3geo5scaleEd", "geo::scale(double)"),
        ("__ZN3geo5scaleEd", "geo::scale(double)"),
        ("_ZN3geo5scaleEd.constprop.0", "geo::scale(double) (.constprop.0)"),
        ("_Z3fooi@plt", "foo(int)@plt"),
        ("_Z1fB5cxx11v", "f[abi:cxx11]()"),
        ("?f@A@@QEAAHH@Z", "public: int __cdecl A::f(int)"),
    ],
)
def test_mangled(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize("name", ["", "f", "i", "_Z", "???", "_Reset", "_Z1f\udc80", "f.part.0"])
def test_other_names_are_unchanged(name):
    assert demangle(name) == name


def test_deep_nesting_does_not_overflow_the_stack():
    depth = MAX_SYMBOL_LENGTH - 5
    assert demangle("_Z1f" + "P" * depth + "i") == "f(int" + "*" * depth + ")"
    too_deep = "_Z1f" + "P" * 200_000 + "i"
    assert demangle(too_deep) == too_deep


def doubling(times):
    """Each argument is a pair of the one before."""
    numbers = (numpy.base_repr(number, 36) for number in range(times))
    return "_Z1f1AIiiE" + "".join(f"S_IS{number}_S{number}_E" for number in numbers)


@pytest.mark.parametrize("times", [16, 20, 60])
def test_a_name_that_explodes_stays_mangled_and_later_ones_are_still_read(times):
    assert demangle(doubling(times)) == doubling(times)
    assert demangle("_Z1f1A" + "S_" * 60) == f"f({', '.join('A' * 61)})"
    assert demangle(doubling(1)) == "f(A<int, int>, A<A<int, int>, A<int, int>>)"


def test_nested_pack_expansions_explode_too():
    symbol = "_Z1fIJ" + "i" * 30 + "EEv" + "Dp1AIT_" * 7 + "E" * 7
    assert demangle(symbol) == symbol


def test_invalid_symbols_do_not_end_demangling():
    valid = "_Z1f1A" + "S_" * 60
    for length in range(20):
        assert demangle(f"{valid}9x{length}") == f"{valid}9x{length}"
    assert demangle(valid).startswith("f(A, A")


def output(*command, text=""):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@pytest.mark.real_tools
def test_what_cxxfilt_reads_of_libstdcxx_is_read():
    library = output(need_tool("g++"), "-print-file-name=libstdc++.a").strip()
    listed = output(need_tool("nm"), library).split()
    symbols = sorted({word for word in listed if word.startswith("_Z")})
    names = output(need_tool("c++filt"), text="\n".join(symbols)).splitlines()
    readable = [symbol for symbol, name in zip(symbols, names, strict=True) if name != symbol]
    assert len(readable) > 5000
    assert [symbol for symbol in readable if demangle(symbol) == symbol] == []


@pytest.mark.skipif(sys.platform != "linux", reason="it needs libstdc++")
@pytest.mark.parametrize(("suffix", "ending"), [("", ""), ("@plt", "@plt"), (".cold", " (.cold)")])
def test_gccs_own_forms_are_spelt_like_the_others(suffix, ending):
    symbol = "_ZSteqIcEN9__gnu_cxx11__enable_ifIXsrSt9__is_charIT_E7__valueEbE6__typeE1AI1BIiEE"
    assert demangle(symbol + suffix) == (
        "__gnu_cxx::__enable_if<std::__is_char<char>::__value, bool>::__type "
        f"std::operator==<char>(A<B<int>>){ending}"
    )


def test_a_name_that_explodes_only_as_gcc_reads_it_stays_mangled():
    symbol = doubling(60).replace("_Z", "_ZGTt")
    assert demangle(symbol) == symbol


def test_the_child_works_where_memory_cannot_be_limited():
    refusing = f"""import resource, runpy
def refuse(*_): raise ValueError("as on macOS")
resource.setrlimit = refuse
runpy.run_path({demangle_server.__file__!r}, run_name="__main__")"""
    assert output(sys.executable, "-c", refusing, "99", *sys.path, text="_Z1fi\n") == "f(int)\n"
