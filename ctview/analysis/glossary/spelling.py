"""Reduces the ways in which reports spell a pass to the name in the glossary."""

_GCC_DUMP_PREFIXES = ("tree-", "rtl-", "ipa-")


def plain(name: str) -> str:
    """Returns a pass's name without bars, parent timer, run number and template arguments."""
    name = name.strip().removeprefix("`- ").lstrip("|*").removeprefix("llvm::")
    name = name.partition(" (under ")[0].partition("<")[0]
    stem, mark, run = name.rpartition(" #")
    return stem if mark and run.isdigit() else name


def spellings(name: str) -> list[str]:
    """Returns the names to look a pass up by, most exact first: `tree-fre3` may be `fre`."""
    found = [plain(name)]
    if found[0].startswith(_GCC_DUMP_PREFIXES):
        found.append(found[0].partition("-")[2])
    return [each for spelled in found for each in (spelled, spelled.rstrip("0123456789"))]
