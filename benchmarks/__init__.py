"""Speed and memory, as ratios measured side by side. Run each with `python -m benchmarks.NAME`."""

import compileall
from pathlib import Path

# An installed package has its bytecode, as the rivals do. A checkout may not.
for _folder in ("ctview", "parsers", "tui"):
    compileall.compile_dir(Path(__file__).parent.parent / _folder, quiet=1)
