"""Checks that the planted culprits rank first under each GCC, and prints a Markdown table.

python -m benchmarks.gcc_versions g++-11 /opt/gcc/bin/g++    compilers by name or path
python -m benchmarks.gcc_versions --conda FOLDER             installs conda-forge's there
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.live.gcc.driver import ARGUMENT_CASES, CULPRITS, PLANTED, instances_in, leaders, sample
from tests.support import ROOT

CONDA_VERSIONS = (7, 9, 14, 15, 16)


def from_conda(folder: Path, version: int) -> str:
    prefix = folder / f"gcc-{version}"
    if not prefix.exists():
        packages = [f"{name}_impl_linux-64={version}" for name in ("gxx", "gfortran")]
        create = ["micromamba", "create", "-q", "-y", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*create, *packages], check=True)
    return str(prefix / "bin" / "x86_64-conda-linux-gnu-g++")


def sibling(compiler: str, name: str) -> str | None:
    return shutil.which(name.join(compiler.rsplit("g++", 1)))


def slowest_function(wanted: str, folder: str, compiler: str | None, *arguments: object) -> str:
    if compiler is None:
        return "not installed"
    found = sample([compiler, "-O2", *arguments], folder).first("functions")
    return "first" if found == wanted else f"MISSED: {found}"


def check(compiler: str, folder: str) -> list[str]:
    version = subprocess.check_output([compiler, "-dumpfullversion"], text=True).strip()
    cxx = sample([compiler, "-std=c++17", "-O2", "-c", PLANTED / "planted.cpp"], folder)
    missed = [str(found) for view, found in leaders(cxx).items() if found != CULPRITS[view]]
    lines = cxx.ranked("lines", "total")
    has_lines = all(lines.get(f"planted.cpp:{line}", 0) > 0.05 for line in (4, 8, 11, 14, 30))

    source = ROOT / "tests" / "live" / "gcc" / "programs" / "arguments.cpp"
    named = sample([compiler, "-std=c++17", "-c", source], folder).ranked("instantiations")
    slow = {name for name in named if name.endswith(("::run", "::also<true>"))}
    wrong = slow - instances_in(Path(folder, "arguments.o"))

    gcc, c_file = sibling(compiler, "gcc"), PLANTED / "planted.c"
    fortran = ["-ffree-line-length-none", "-c", PLANTED / "planted.F90"]
    link = ["-flto", "-shared", "-fPIC", "-nostdlib", c_file]
    return [
        version,
        f"MISSED: {', '.join(missed)}" if missed else "all first",
        "right" if has_lines else "MISSED",
        f"WRONG: {wrong}" if wrong else f"{len(slow)} of {ARGUMENT_CASES}",
        slowest_function("churn", folder, gcc, "-c", c_file),
        slowest_function("churn", folder, gcc, *link),
        slowest_function("grid::relax", folder, sibling(compiler, "gfortran"), *fortran),
        f"{cxx.microseconds_per_sample:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("compilers", nargs="*")
    parser.add_argument("--conda", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    compilers = options.compilers
    if options.conda:
        compilers += [from_conda(options.conda, version) for version in CONDA_VERSIONS]
    print("| GCC | Five C++ culprits | Lines | Argument lists | C | LTO | Fortran | µs a sample |")
    print("|---" * 8 + "|")
    failed = False
    for compiler in compilers or ["g++"]:
        with tempfile.TemporaryDirectory() as folder:
            cells = check(compiler, folder)
        print("|", " | ".join(cells), "|", flush=True)
        failed |= any(cell.startswith(("MISSED", "WRONG")) for cell in cells)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
