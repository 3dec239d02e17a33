"""A plug-in whose files say what its parser should do, and which logs who parsed what."""

import os
import signal
import sys
import time
from pathlib import Path

from ctview.model.builder import ProfileBuilder
from ctview.parsers.parser import Parser


def parse(source):
    _, seconds, *orders = source.data().decode().split()
    log = Path(os.environ["PROBE_LOG"])
    in_worker = "-c" in sys.orig_argv[:3] and "serve" in sys.orig_argv[3]
    with log.open("a") as file:
        print(os.getpid(), Path(source.name).name, file=file)
    deadline = time.monotonic() + 20
    while "meet" in orders and len(set(log.read_text().split()[::2])) < 2:
        assert time.monotonic() < deadline, "no other process took part"
        time.sleep(0.01)
    if in_worker:
        print("noise", flush=True)
        print("noise", file=sys.stderr)
        if "die" in orders:
            os.kill(os.getpid(), signal.SIGKILL)
        if "hang" in orders:
            time.sleep(60)
    if "grow" in orders:
        Path(source.name).write_text("probe 9")
    builder = ProfileBuilder("probe")
    cost = {"wall": float(seconds)}
    unit = builder.add_unit(source.name, cost)
    builder.add_stack([builder.entry("functions", n) for n in ("main", seconds)], unit, cost)
    return builder.build()


PARSER = Parser("probe", lambda head: head.startswith("probe "), parse, whole_file=True)
