"""Writes small source trees, and reads them back whole."""

import os
from pathlib import Path

MAIN = "int main(void) { return 0; }\n"
TEMPLATES = """#include <map>
int count() { std::map<int, long> m; m[1] = 1; return m.size(); }
"""


def write(folder, files):
    """Writes {name: text}. A script becomes executable, and a name that ends in / a folder."""
    for name, text in files.items():
        path = Path(folder, name)
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        os.utime(path, (1e9, 1e9))


def contents(folder):
    """Returns {name: (whether it is as `write` left it, bytes)}, with None for a folder."""
    return {
        str(path.relative_to(folder)): (
            (path.stat().st_mtime == 1e9, path.read_bytes()) if path.is_file() else None
        )
        for path in Path(folder).rglob("*")
    }


def makefile(*lines):
    """Returns a makefile that runs every line, and prints the status of those that fail."""
    return "all:\n" + "".join(f"\t-{line}\n" for line in lines)
