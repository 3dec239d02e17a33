"""The spellings under which one pass appears."""

_GCC_DUMP_PREFIXES = ("tree-", "rtl-", "ipa-")


def plain(name: str) -> str:
    """Without the marks of a report: bars, a parent timer, a run number, template arguments."""
    name = name.strip().removeprefix("`- ").lstrip("|*").removeprefix("llvm::")
    name = name.partition(" (under ")[0].partition("<")[0]
    stem, mark, run = name.rpartition(" #")
    return stem if mark and run.isdigit() else name


def spellings(name: str) -> list[str]:
    """The most exact first. GCC numbers the runs of a pass: `tree-fre3` is `fre`."""
    found = [plain(name)]
    if found[0].startswith(_GCC_DUMP_PREFIXES):
        found.append(found[0].partition("-")[2])
    return [each for spelled in found for each in (spelled, spelled.rstrip("0123456789"))]
