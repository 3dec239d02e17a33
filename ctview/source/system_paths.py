"""Recognises the paths of system and third-party files."""

import posixpath
import re

IN_SYSTEM_FILE = "Library code, in "  # starts a function's note; the binary's path follows

# Not all of /usr: /usr/src/app and /usr/local/bin hold people's own programs.
_ROOTS = re.compile(
    r"/(lib(32|64|x32)?|s?bin|snap|nix/store|gnu/store|library/developer|applications/xcode[^/]*"
    r"|usr/(lib(32|64|x32|exec)?|s?bin|include|share|src/debug|[^/]*-(linux-gnu|mingw32))"
    r"|usr/local/(lib(64)?|include|cellar|cuda[^/]*)"
    r"|rustc/[0-9a-f]{40}|rust/deps|usr/src/rustc-[^/]*"
    r"|opt/(rh|intel|nvidia|rocm[^/]*|homebrew|conda|local))/"
)
_FOLDERS = re.compile(
    r"/(include/c\+\+|lib(64)?/(gcc|clang)|usr/include|libstdc\+\+-v3|sysdeps"
    r"|program files( \(x86\))?|windows kits|msys64/(mingw64|ucrt64|clang64)"
    r"|third[-_]?party|3rd[-_]?party|_deps|vcpkg_installed|vcpkg/installed|\.conan2?"
    r"|site-packages|dist-packages|opt/spack"
    r"|\.cargo/registry|\.?cargo/(registry/src|git/checkouts)"
    r"|registry/src/index\.crates\.io-\w+|lib/rustlib)/|\.sdk/"
)


def is_system_path(path: str) -> bool:
    """Says whether a source file, program or library lies in a system or third-party folder."""
    path = posixpath.normpath(path.replace("\\", "/")).lower()
    return bool(_ROOTS.match(path) or _FOLDERS.search("/" + path))


def is_installed(path: str) -> bool:
    """Says whether a normalized path is the system's, and so not a library's copy in a project."""
    return bool(_ROOTS.match(path.lower()))
