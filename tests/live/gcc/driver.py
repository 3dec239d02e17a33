"""The least that drives the GCC sampler: runs a command and samples the compilers below it."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ctview.live import procfs
from ctview.live.gcc.sampler import GccSampler, is_compiler
from ctview.live.pause.preemption import last_cpu
from ctview.model.builder import ProfileBuilder
from ctview.source.demangle import demangle
from tests.support import ROOT, rows

PLANTED = ROOT / "tests/live/gcc/planted"
CULPRITS = {
    "headers": "tables.hpp",
    "templates": {"meta::Tree", "meta::detail::expand"},
    "constexpr": "meta::count_primes",
    "functions": "app::Mixer::scramble(unsigned int)",
}
ARGUMENT_CASES = 10  # in programs/arguments.cpp


@dataclass
class Sampled:
    profile: object = None
    summary: str = ""
    stderr: str = ""
    doings: list = field(default_factory=list)
    seconds_sampling: float = 0.0

    @property
    def microseconds_per_sample(self):
        return 1e6 * self.seconds_sampling / sum(self.profile.stacks.own["samples"])

    def ranked(self, view, cost="self"):
        found = sorted(rows(self.profile, view), key=lambda row: -row[cost]["cpu"])
        return {row["name"]: row[cost]["cpu"] for row in found}

    def first(self, view, cost="self"):
        return next(iter(self.ranked(view, cost)), None)


def leaders(sampled):
    """What leads each table, in the form of CULPRITS."""
    return {
        "headers": os.path.basename(sampled.first("headers", "total") or ""),
        "templates": set(list(sampled.ranked("templates"))[:2]),
        "constexpr": sampled.first("constexpr", "total"),
        "functions": sampled.first("functions"),
    }


def instances_in(object_file):
    """The demangled names of its functions of type `int ()`."""
    symbols = subprocess.check_output(["nm", "-j", object_file], text=True).split()
    return {demangle(symbol).removeprefix("int ").removesuffix("()") for symbol in symbols}


def compilers_below(pid):
    waiting = [pid]
    while waiting:
        pid = waiting.pop()
        if is_compiler((procfs.read(f"/proc/{pid}/comm") or b"").decode().strip()):
            yield pid
        waiting += map(int, (procfs.read(f"/proc/{pid}/task/{pid}/children") or b"").split())


def cpu_of(pid):
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2)
    return 0.0


@contextmanager
def on_one_core():
    """Makes the sampler share a core with the compilers that it starts.

    Whatever delays the sampler then delays the compiler too, so load leaves no gaps in the samples.
    """
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [last_cpu(os.getpid(), os.getpid())])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def sample(command, folder, *, after=0.0):
    """With `after`, a compiler is left alone until it has used that many CPU seconds."""
    builder, result = ProfileBuilder("gcc-samples"), Sampled()
    sampler, watched, cpu, earlier = GccSampler(builder), {}, {}, {}
    with open(os.path.join(folder, "stderr.txt"), "w+") as stderr:
        child = subprocess.Popen(list(map(str, command)), cwd=folder, stderr=stderr)
        while child.poll() is None:
            for pid in compilers_below(child.pid):
                if pid not in watched and cpu_of(pid) >= after:
                    unit = builder.add_unit(str(pid), {}, row=builder.entry("files", str(pid)))
                    earlier[pid] = cpu_of(pid) if after else 0.0
                    watched[pid] = sampler.watch(pid, unit, late=after > 0)
            for pid, compiler in watched.items():
                start = time.thread_time()
                alive = compiler.sample()
                result.seconds_sampling += time.thread_time() - start
                if alive:
                    cpu[pid] = max(cpu.get(pid, 0.0), cpu_of(pid) - earlier[pid])
                    result.doings.append(compiler.doing())
            time.sleep(0.004)
        stderr.seek(0)
        result.stderr = stderr.read()
    assert child.returncode == 0, result.stderr
    for unit, (pid, compiler) in enumerate(watched.items()):
        # The compiler may have been reaped between the last sample and the reading after it.
        seconds = max(cpu.get(pid, 0.0), compiler._charged)
        compiler.finish(seconds)
        builder.unit(unit).total["cpu"] = seconds
    sampler.settle()
    result.profile, result.summary = builder.build(), "\n".join(sampler.summary())
    return result
