"""Fuzzes each parser, and the reader of saved files, with atheris (`pip install atheris`).

python -m benchmarks.fuzz [--seconds N] [--jobs N] [FORMAT...]

The only allowed outcomes are a parse error, or a profile that can be printed, saved and read again.
An input that does anything else is kept in ./crashes/.
"""

import argparse
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

_LONGEST = 12_000  # bytes of input
_DETECTED = "pasted"  # any format, in each form that people save or paste it in


def fuzz(name: str, folder: str, seconds: int) -> None:
    import atheris

    with atheris.instrument_imports(include=["ctview"]):
        import pkgutil

        import ctview.parsers
        from ctview.analysis.findings import findings
        from ctview.load.detect import read
        from ctview.model.ctv_format import decode, encode
        from ctview.model.errors import ParseError
        from ctview.output.contents.profile import profile_report
        from ctview.output.json_report import as_json
        from ctview.output.selection import Selection
        from ctview.output.text import as_text

        for module in pkgutil.walk_packages(ctview.parsers.__path__, "ctview.parsers."):
            __import__(module.name)

    def try_one(data: bytes) -> None:
        if name == "ctv":  # a true checksum, or nothing would get past it
            data = data[:12] + struct.pack("<I", zlib.crc32(data[16:])) + data[16:]
        try:
            profiles = read(
                ctview.parsers.Input.of(data), None if name in ("ctv", _DETECTED) else name
            )
        except ParseError:
            return
        for profile in profiles:
            report = profile_report(profile, Selection(), findings(profile))
            json.dumps(json.loads("".join(as_json(report))), allow_nan=False)
            list(as_text(report))
            decode(b"".join(encode(profile)), name)

    flags = [f"-max_total_time={seconds}", f"-max_len={_LONGEST}", "-timeout=20"]
    atheris.Setup(["fuzz", folder, *flags, f"-artifact_prefix=crashes/{name}-"], try_one)
    atheris.Fuzz()


def survives(name: str, samples: list[bytes], seconds: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate(samples):
            if name != "ctv" or len(content) <= _LONGEST:
                Path(folder, str(number)).write_bytes(content[:_LONGEST])
        command = [sys.executable, "-m", "benchmarks.fuzz", name, "--in-folder", folder]
        command += ["--seconds", str(seconds)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    ending = re.search(r"Done \d+ runs.*|=== Uncaught(?:.|\n)*|ERROR: (?:.|\n)*", done.stderr)
    print(f"{name}: {ending[0] if ending else done.stderr[-2000:]}", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("formats", nargs="*")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--in-folder", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_folder:
        fuzz(options.formats[0], options.in_folder, options.seconds)
    from benchmarks.seeds import SAVED, seeds
    from tests.forms import FORMS

    Path("crashes").mkdir(exist_ok=True)
    samples = seeds()
    texts = [contents[0].decode() for name, contents in samples.items() if name != SAVED]
    samples[_DETECTED] = [form(text) for form, text in zip(FORMS.values(), cycle(texts))]
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [
            pool.submit(survives, n, samples[n], options.seconds)
            for n in options.formats or samples
        ]
    sys.exit(not all(run.result() for run in runs))


if __name__ == "__main__":
    main()
