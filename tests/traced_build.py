"""A folder of Clang traces with their sources and `.d` files, made by hand."""

import os
import time

from tests.parsers.traces import span, trace

SOURCES = {
    "a.cpp": '#include "api.h"\n#include "big.h"\nint a;\n',
    "b.cpp": '#include "api.h"\n',
    "c.cpp": '#include "big.h"\n',
    "api.h": '#pragma once\n#include "big.h"\n#include "tiny.h"\n',
    "big.h": "#pragma once\n",
    "tiny.h": "#pragma once\n",
}
READ = {"a": "api.h big.h tiny.h", "b": "api.h big.h tiny.h", "c": "big.h"}


def traced_build(root, sources=SOURCES, read=READ, padding=0):
    """Each unit takes 2 s, of which 1 s is in big.h if it reads that. No other header is timed."""
    (root / "obj").mkdir()
    for name, text in ({f"{unit}.cpp": "" for unit in read} | sources).items():
        _write(root / "src" / name, text.encode(), age=200)
    for unit, headers in read.items():
        events = [span("Source", 10, 10**6, f"{root}/src/big.h")] if "big.h" in headers else []
        events += [span("OptModule", 15 * 10**5, 10, f"{root}/src/{unit}.cpp")]
        events += [span("ExecuteCompiler", 0, 2 * 10**6)]
        _write(root / f"obj/{unit}.json", trace(*events) + b" " * padding, age=100)
        names = " ".join(f"src/{name}" for name in [f"{unit}.cpp", *headers.split()])
        _write(root / f"obj/{unit}.d", f"obj/{unit}.o: {names}\n".encode(), age=100)
    return root


def _write(path, content, age):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (time.time() - age,) * 2)
