import pytest

from ctview.source.demangle import MAX_SYMBOL_LENGTH, demangle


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
