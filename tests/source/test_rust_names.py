import pytest

from ctview.source.demangle import demangle
from ctview.source.rust_names import is_standard_library
from ctview.source.system_paths import is_system_path

HASH = "17h841b6b5a584e28b3E"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (f"_ZN5words5count{HASH}", "words::count"),
        (f"__ZN5words5count{HASH}.llvm.1158", "words::count"),
        (f"_ZN5words5count{HASH}.cold", "words::count (.cold)"),
        (f"_ZN5words5count{HASH}@plt", "words::count@plt"),
        (f"_ZN1a28_$u7b$$u7b$closure$u7d$$u7d${HASH}", "a::{{closure}}"),
        (f"_ZN33_$LT$$RF$T$u20$as$u20$a..Show$GT$3fmt{HASH}", "<&T as a::Show>::fmt"),
        (f"_ZN1a15f$LP$A$C$B$RP$x{HASH}", "a::f(A,B)x"),
        (f"_ZN1a6f$u1b${HASH}", "a::f$u1b$"),
        ("a::f$LT$T$GT$::h841b6b5a584e28b3", "a::f<T>"),
        ("_RNvCsbAMGNdGAV0r_5words5count", "words::count"),
        ("__RNvCsbAMGNdGAV0r_5words5count.llvm.55", "words::count"),
        (f"_ZN1a{HASH}v", "a::h841b6b5a584e28b3()"),  # C++
        (f"_ZN99words{HASH}", f"_ZN99words{HASH}"),
        ("__Reset.llvm.1", "__Reset.llvm.1"),
    ],
)
def test_demangling(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("core::fmt::write", True),
        ("<alloc::vec::Vec<app::Item> as core::ops::drop::Drop>::drop", True),
        ("<u64>::wrapping_add", True),
        ("<alloc::vec::Vec<T> as app::Show>::show", False),
        ("<app::Item as core::fmt::Debug>::fmt", False),
        ("core::Engine::run", False),
        ("core::hash::mix(int)", False),
        ("<unknown>", False),
    ],
)
def test_standard_library_by_name(name, expected):
    assert is_standard_library(name) is expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"/rustc/{'5a' * 20}/library/core/src/cmp.rs", True),
        ("/rust/deps/hashbrown-0.16.1/src/raw/mod.rs", True),
        ("/usr/src/rustc-1.63.0/library/core/src/cmp.rs", True),
        ("/home/a/.rustup/toolchains/stable/lib/rustlib/src/rust/library/std/src/rt.rs", True),
        ("/home/a/.cargo/git/checkouts/log-1/src/lib.rs", True),
        ("/usr/local/cargo/registry/src/index.crates.io-6f17/log-0.4/src/lib.rs", True),
        ("/home/a/rustc/library/main.rs", False),
        ("/home/a/cargo/registry/main.rs", False),
    ],
)
def test_library_by_path(path, expected):
    assert is_system_path(path) is expected
