"""Reduces the ways in which reports spell a pass to the name in the glossary."""

import re

_GCC_DUMP_PREFIXES = ("tree-", "rtl-", "ipa-")
_CUDA_ARCHITECTURE = re.compile(r" \[(?:compute|sm|lto)_\w++\]$")
_NVCC_HOST_STEP = re.compile(r"\S++ \((preprocessing|compiling|linking)(?: \d)?\)")


def plain(name: str) -> str:
    """Returns a pass's name without bars, parent timer, run number and template arguments."""
    name = name.strip().removeprefix("`- ").lstrip("|*").removeprefix("llvm::")
    name = name.partition(" (under ")[0].partition("<")[0]
    name = _CUDA_ARCHITECTURE.sub("", name)
    if step := _NVCC_HOST_STEP.fullmatch(name):  # it starts with the host compiler's name
        return f"host {step[1]}"
    stem, mark, run = name.rpartition(" #")
    return stem if mark and run.isdigit() else name


def spellings(name: str) -> list[str]:
    """Returns the names to look a pass up by, most exact first: `tree-fre3` may be `fre`."""
    found = [plain(name)]
    if found[0].startswith(_GCC_DUMP_PREFIXES):
        found.append(found[0].partition("-")[2])
    return [each for spelled in found for each in (spelled, spelled.rstrip("0123456789"))]
