"""Classifies files by their suffix. All suffixes listed here are in lower case."""

import os

C = (".c", ".i")
CXX = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".ii")
CXX_MODULES = (".cppm", ".ccm", ".cxxm", ".ixx")
C_FAMILY = (*C, *CXX, *CXX_MODULES, ".cu", ".hip", ".m", ".mm")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh")
INCLUDED_PARTS = (".inl", ".ipp", ".tcc", ".tpp", ".inc", ".def")  # they do not compile alone
FIXED_FORM = (".f", ".for", ".ftn", ".f77", ".fpp")
FORTRAN = (*FIXED_FORM, ".f90", ".f95", ".f03", ".f08", ".f18")
ASSEMBLY = (".s", ".sx", ".asm")
PREPROCESSED = (".i", ".ii")
OBJECTS = (".o", ".obj")
CSHARP = (".cs",)
OTHER_LANGUAGES = (*ASSEMBLY, *CSHARP, ".adb", ".d", ".go", ".rs", ".swift", ".zig")
# The suffixes of translation units. Headers are not listed, although they can be precompiled.
UNITS = (*C_FAMILY, *FORTRAN, *ASSEMBLY, ".adb", ".ads", ".go", ".ll", ".bc")


def suffix_of(path: str) -> str:
    """Returns the file's suffix in lower case, with its dot."""
    return os.path.splitext(path)[1].lower()


def is_fortran(path: str) -> bool:
    """Returns whether the file has a Fortran suffix, for either fixed or free form."""
    return suffix_of(path) in FORTRAN


def is_fixed_form(path: str) -> bool:
    """Returns whether the file has a suffix of fixed-form Fortran."""
    return suffix_of(path) in FIXED_FORM


def is_compiler_input(path: str) -> bool:
    """Returns whether the suffix is that of a source or header, rather than of a linker input."""
    return suffix_of(path) in _INPUTS


_INPUTS = frozenset((*UNITS, *HEADERS))
