"""Recognises the paths of system and third-party files."""

import posixpath
import re

IN_SYSTEM_FILE = "Library code, in "  # starts a function's note; the binary's path follows

# Not all of /usr: /usr/src/app and /usr/local/bin hold people's own programs.
_ROOTS = re.compile(
    r"/(lib(32|64|x32)?|s?bin|snap|nix/store|gnu/store|library/(developer|frameworks)|applications/xcode[^/]*"
    r"|usr/(lib(32|64|x32|exec)?|s?bin|include|share|src/debug|[^/]*-(linux-gnu|mingw32))"
    r"|usr/local/(lib(64)?|include|cellar|cuda[^/]*)"
    r"|rustc/[0-9a-f]{40}|rust/deps|usr/src/rustc-[^/]*"
    r"|opt/(rh|intel|nvidia|rocm[^/]*|homebrew|conda|local))/"
)
# These may be anywhere, as in a sysroot or under another installation prefix.
_TOOLCHAIN_FOLDERS = re.compile(
    r"/(include/c\+\+|lib(64)?/(gcc|clang|rustlib)|usr/include|libstdc\+\+-v3|sysdeps"
    r"|program files( \(x86\))?|windows kits|msys64/(mingw64|ucrt64|clang64)"
    r"|(mingw|msys|cygwin|ucrt)(32|64|-w64[\w-]{0,30})?/(include|lib))/|\.sdk/"
)
_THIRD_PARTY_FOLDERS = re.compile(
    r"/(third[-_]?party|3rd[-_]?party|_deps|vcpkg_installed|vcpkg/installed|\.conan2?"
    r"|site-packages|dist-packages|opt/spack"
    r"|\.cargo/registry|\.?cargo/(registry/src|git/checkouts)|registry/src/index\.crates\.io-\w+)/"
)


def is_system_path(path: str) -> bool:
    """Returns whether a source file, program or library is in a system or third-party folder."""
    path = _normalized(path)
    return _is_installed(path) or bool(_THIRD_PARTY_FOLDERS.search("/" + path))


def is_installed(path: str) -> bool:
    """Returns whether a file was installed with the operating system or a toolchain.

    Unlike `is_system_path`, this is false for a project's own copy of a third-party library.
    """
    return _is_installed(_normalized(path))


def _is_installed(path: str) -> bool:
    return bool(_ROOTS.match(path) or _TOOLCHAIN_FOLDERS.search("/" + path))


def _normalized(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).lower()
