"""Real programs, sampled by the real kernel."""

import ctypes
import errno
import os
import pickle
import re
import resource
import shutil
import subprocess
import tempfile
import time
import traceback
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

import ctview.source.binary.dwarf
import ctview.source.binary.elf  # noqa: F401 (a child without root may be unable to import these)
from ctview.analysis.hide_library_code import own_code
from ctview.live.perf import open_events, ring, system_call, throttle
from ctview.live.perf.sampler import LineSampler, PerfUnavailable
from ctview.model.builder import ProfileBuilder
from tests.support import WORKLOADS, need_tool, row, rows, unavailable

pytestmark = pytest.mark.real_tools

PROGRAMS = Path(__file__).parent / "programs"
MINOR, PAGES, NOBODY = "minor_faults", 500, 65534


@pytest.fixture(scope="module")
def build():
    try:
        sampler = LineSampler(ProfileBuilder(), 0)
        sampler.follow(os.getpid())
        sampler.close()
    except PerfUnavailable as error:
        unavailable(str(error))
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)

        @cache
        def compiled(*flags, source="planted.c"):
            target = Path(folder, Path(source).stem + "".join(flags))
            compiler = need_tool("g++" if str(source).endswith(".cpp") else "gcc")
            command = [
                compiler,
                "-g",
                "-O2",
                f"-I{PROGRAMS}",
                *flags,
                PROGRAMS / source,
                "-o",
                target,
            ]
            subprocess.run([*command, "-pthread", "-ldl"], check=True, capture_output=True)
            return target

        yield compiled


class Run:
    """A test program that waits before and after its work."""

    def __init__(self, child):
        self.child, self.builder = child, ProfileBuilder()
        self.sampler = LineSampler(self.builder, self.builder.add_unit("test", {}))
        child.stdout.readline()
        os.set_blocking(child.stdout.fileno(), False)
        self._before = self._counters()

    def _counters(self):
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        minor, reaped_minor, major, reaped_major, *ticks = map(int, fields[7:15])
        cpu = sum(ticks) / os.sysconf("SC_CLK_TCK")
        return {MINOR: minor + reaped_minor, "major_faults": major + reaped_major, "cpu": cpu}

    def totals(self):
        return {metric: now - self._before[metric] for metric, now in self._counters().items()}

    def work(self, meanwhile=None):
        self.child.stdin.write(b"\n")
        while self.child.stdout.read(1) is None:
            (meanwhile or self.sampler.drain)()
            time.sleep(0.005)
        self.exact = self.totals()

    def profile(self):
        self.child.kill()
        self.child.wait()
        self.sampler.close()
        self.sampler.settle(self.exact)
        return self.builder.snapshot()


@contextmanager
def started(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), bufsize=0, **pipes) as child:
        run = Run(child)
        try:
            run.sampler.follow(child.pid)
            yield run
        finally:
            run.sampler.close()
            child.kill()


def sampled(*command):
    with started(*command) as run:
        run.work()
        return run.profile()


def marked(mark, source="planted.c"):
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if mark in line)
    return f"{Path(source).name}:{number}"


def top(profile, view, metric=MINOR):
    best = max(rows(profile, view), key=lambda entry: entry["self"].get(metric, 0))
    return best["name"], best["self"][metric]


def own(profile, view, name):
    return row(profile, view, name)["self"][MINOR]


def total(profile, name):
    return row(profile, "functions", name)["total"][MINOR]


def summed(profile, view, metric=MINOR):
    return sum(entry["self"].get(metric, 0) for entry in rows(profile, view))


def in_child(function, *, without_root=False):
    """The function's result, from a process whose limits and user may be changed."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            if without_root and os.getuid() == 0:
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
                ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable again, as after exec
            with open(writer, "wb") as stream:
                pickle.dump(function(), stream)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as stream:
        result = stream.read()
    os.waitpid(pid, 0)
    return pickle.loads(result)


@pytest.mark.parametrize("kind", ["growth", "churn", "dontneed", "cow", "cached", "cold"])
def test_each_kind_of_fault_from_the_first_instruction(build, kind, tmp_path, monkeypatch):
    source = WORKLOADS / "faults.c"
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = 'echo; read go; "$@" >/dev/null; echo; read go'
    program = build("-O1", "-includefixed_steps.h", source=source)
    with started("sh", "-c", script, "-", program, kind, 0.7) as run:
        run.work()
        profile = run.profile()
    metric = "major_faults" if kind == "cold" and run.exact["major_faults"] > 100 else MINOR
    line = marked(f"TOUCH touch_{kind}(", source)
    if kind in ("dontneed", "cow"):  # their set-up faults as much as four steps do
        assert own(profile, "lines", marked("memset(map(", source)) == pytest.approx(4096, rel=0.1)
        assert own(profile, "lines", line) > 900
    else:
        assert top(profile, "lines", metric)[0] == line
    landing = str(tmp_path) if kind in ("cached", "cold") else "anonymous"
    assert top(profile, "mappings", metric)[0].startswith(landing)
    assert summed(profile, "functions") == summed(profile, "mappings") == run.exact[MINOR]


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",)])
def test_every_fault_is_on_its_line(build, flags):
    profile = sampled(build(*flags), "touch")
    assert top(profile, "lines") == (marked("/* touch */"), PAGES)
    assert row(profile, "lines", marked("/* touch */"))["file"] == str(PROGRAMS / "planted.c")
    assert total(profile, "main") >= PAGES
    assert profile.warnings == []


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("kind", ["memset", "memcpy"])
def test_a_fault_in_libc_is_on_the_calling_line(build, kind, level):
    profile = sampled(build(level), kind)
    assert top(profile, "lines") == (marked(f"/* {kind} */"), pytest.approx(PAGES, abs=3))
    assert top(profile, "functions")[0] not in ("clear", "copy")
    assert total(profile, "main") >= PAGES


def test_own_code_hides_libc_whatever_its_functions_are_called(build):
    profile = own_code(sampled(build(), "memset"))
    names = {profile.entries.name[entry] for entry in profile.views["functions"]}
    assert "main" in names
    assert not any(name.startswith("(unknown in libc") or "memset_" in name for name in names)
    hidden = {profile.entries.name[entry] for entry in profile.entries.notes} - names
    assert any("memset" in name or "libc" in name for name in hidden)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_fault_in_a_standard_header_is_on_the_calling_line(build, level):
    profile = sampled(build(level, source="vector.cpp"))
    line = marked("/* vector */", "vector.cpp")
    assert top(profile, "lines") == (line, pytest.approx(PAGES, abs=20))


def test_inlined_calls_are_frames(build):
    profile = sampled(build(), "inlined")
    assert top(profile, "lines") == (marked("/* inlined */"), PAGES)
    assert top(profile, "functions") == ("inlined", PAGES)
    assert row(profile, "lines", marked("/* holder */"))["total"][MINOR] == PAGES


def test_frame_pointers_lead_beyond_the_copied_stack(build):
    assert total(sampled(build("-O0"), "deep"), "main") >= PAGES


def test_a_false_chain_of_frame_pointers_gives_no_caller(build):
    profile = sampled(build(), "misleading")
    assert own(profile, "functions", "misleading") >= PAGES
    assert "decoy" not in profile.entries.name


def test_threads_from_before_and_after_are_counted_once(build):
    with started(build(), "threads", 3) as run:
        run.sampler.follow(run.child.pid)
        run.work(lambda: run.sampler.follow(run.child.pid))
        run.exact = {}  # a total would hide double counting
        profile = run.profile()
    assert top(profile, "lines") == (marked("/* touch */"), 600)
    assert own(profile, "lines", marked("/* late */")) == pytest.approx(PAGES / 4, abs=2)
    assert own(profile, "mappings", "stack") == pytest.approx(PAGES / 4, abs=10)


def test_following_a_child_that_inherited_counts_it_once(build):
    with started("sh", "-c", 'echo; read go; "$0" touch; true', build()) as run:
        run.work()
        pid = run.child.pid
        (child,) = (
            int(path.parent.name) for path in Path("/proc").glob("[0-9]*/stat") if _is_of(path, pid)
        )
        run.sampler.follow(child)
        run.work()
        run.exact = {}
        assert own(run.profile(), "lines", marked("/* touch */")) == PAGES


def _is_of(stat, parent):
    try:
        return int(stat.read_bytes().rpartition(b")")[2].split()[1]) == parent
    except OSError:
        return False


def test_children_that_ended_before_the_first_drain(build):
    with started(build(), "children", build("-O0")) as run:
        run.work(lambda: None)
        profile = run.profile()
    assert own(profile, "lines", marked("/* inlined */")) == PAGES  # after fork
    assert own(profile, "lines", marked("/* touch */")) == PAGES  # after exec


def test_a_library_that_is_loaded_later(build):
    profile = sampled(build(), "library", build("-shared", "-fPIC", source="library.c"))
    assert top(profile, "lines") == (marked("/* library */", "library.c"), PAGES)
    assert total(profile, "main") >= PAGES


def test_a_separate_debug_file_and_none(build, tmp_path):
    program, debug = tmp_path / "program", tmp_path / "program.debug"
    subprocess.run([need_tool("objcopy"), "--only-keep-debug", build(), debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", build(), program], check=True)
    assert top(sampled(program, "touch"), "lines") == (marked("/* touch */"), PAGES)
    debug.unlink()
    profile = sampled(program, "touch")
    listed = subprocess.check_output([need_tool("nm"), build()], text=True)
    start = int(re.search(r"(?m)^(\w+) [tT] touch$", listed)[1], 16)
    assert top(profile, "functions") == (f"program+{start:#x}", PAGES)
    assert profile.warnings == [f"{program} has no debug information: build it with -g"]


def test_a_program_that_was_replaced_while_running(build, tmp_path):
    program = shutil.copy(build(), tmp_path / "program")
    with started(program, "touch") as run:
        program.unlink()
        shutil.copy(build("-O0"), program)
        run.work()
        run.sampler.drain()
        assert top(run.profile(), "lines") == (marked("/* touch */"), PAGES)


def test_a_program_that_was_overwritten_is_not_misread(build, tmp_path):
    program = shutil.copy(build(), tmp_path / "program")
    with started(program, "touch") as run:
        run.work(lambda: None)
        run.child.kill()
        run.child.wait()
        time.sleep(0.02)  # file times are coarse
        shutil.copy(build("-O0"), program)
        profile = run.profile()
    assert top(profile, "functions")[0] == "(unknown in program)"
    assert "deleted or replaced" in profile.warnings[0]


def test_faults_in_system_calls_have_no_line(build):
    profile = sampled(build(), "read")
    for view in ("functions", "mappings"):
        assert top(profile, view) == ("(inside system calls)", pytest.approx(PAGES, abs=3))
    assert summed(profile, "lines") < 20


def test_the_heap_is_named(build):
    assert top(sampled(build(), "heap"), "mappings") == ("heap", pytest.approx(PAGES, abs=3))


@pytest.mark.retried(reason="time that a virtual machine loses shifts the samples")
def test_cpu_time(build):
    with started(build(), "spin") as run:
        run.work()
        profile = run.profile()
    assert top(profile, "lines", "cpu") == (marked("/* spin */"), pytest.approx(0.3, rel=0.3))
    assert summed(profile, "functions", "cpu") == pytest.approx(run.exact["cpu"])


@pytest.mark.retried(reason="which samples are lost depends on scheduling")
@pytest.mark.parametrize("lossy", [False, True])
def test_a_flood_is_scaled_and_never_exceeds_the_totals(build, lossy, monkeypatch):
    monkeypatch.setattr(throttle, "_SAVINGS", 0.02)
    if lossy:
        monkeypatch.setattr(open_events, "ring_size", lambda cpus: ring.smallest_ring())
    with started(build(), "flood", 200) as run:
        excesses = []

        def settle():
            exact = run.totals()
            time.sleep(0.1 if lossy else 0.01)
            run.sampler.settle(exact)
            excesses.append(summed(run.builder.snapshot(), "functions") - exact[MINOR])

        run.work(settle)
        profile = run.profile()
    assert set(excesses) == {0}
    assert own(profile, "lines", marked("/* touch */")) == pytest.approx(200 * 768, rel=0.2)
    assert own(profile, "lines", marked("/* inlined */")) == pytest.approx(200 * 256, rel=0.4)
    assert summed(profile, "functions") == summed(profile, "mappings") == run.exact[MINOR]
    assert len(profile.warnings) == 1
    assert "scaled" in profile.warnings[0]


def test_without_root(build):
    program = build()
    profile = in_child(lambda: sampled(program, "threads", 3), without_root=True)
    assert top(profile, "lines") == (marked("/* touch */"), 600)


@pytest.mark.parametrize("files", [256, 2048])
def test_200_threads_on_64_cores_with_few_files(build, files, monkeypatch):
    program, real = build(), system_call.online_cpus()
    cpus = range(max(len(real), 64 if files > 256 else 8))
    open_event = system_call.open_event

    def open_anywhere(event, tid, cpu, **settings):
        """Nothing runs on the CPUs that are made up, but they take as many files."""
        if cpu >= len(real):
            return open_event(event._replace(config=9, tracking=0), tid, real[0], **settings)
        return open_event(event, tid, cpu if cpu < 0 else real[cpu], **settings)

    monkeypatch.setattr(system_call, "online_cpus", lambda: cpus)
    monkeypatch.setattr(system_call, "open_event", open_anywhere)
    monkeypatch.setattr(ring, "open_event", open_anywhere)
    monkeypatch.setattr(open_events, "ring_size", lambda cpus: ring.smallest_ring())

    def limited():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, files))
        return sampled(program, "threads", 200)

    profile = in_child(limited, without_root=True)
    assert 0 < own(profile, "lines", marked("/* touch */")) <= 600
    assert own(profile, "functions", "(in the kernel, or not sampled)") > 0
    assert any("ulimit" in warning for warning in profile.warnings)


def test_nothing_stays_open(build):
    with started(build(), "threads", 3) as run:
        run.work()
        run.profile()
    links = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    assert not [link for link in links if "perf_event" in link]


def refusal_for(pid):
    sampler = LineSampler(ProfileBuilder(), 0)
    with pytest.raises(PerfUnavailable) as caught:
        sampler.follow(pid)
    sampler.close()
    return str(caught.value)


def test_another_users_process_is_refused(build):
    if os.getuid():
        unavailable("only root can start a process as another user")
    pid = os.getpid()
    message = in_child(lambda: refusal_for(pid), without_root=True)
    assert f"process {pid} is another user's" in message


@pytest.mark.parametrize(
    ("code", "paranoid", "advice"),
    [
        (errno.EACCES, 4, "is 4; allow sampling with `sudo sysctl kernel.perf_event_paranoid=2`"),
        (errno.EPERM, 2, "seccomp"),
        (errno.ENOSYS, 2, "CONFIG_PERF_EVENTS"),
    ],
)
def test_a_refusal_is_one_line_with_a_remedy(build, code, paranoid, advice, monkeypatch):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(ring, "open_event", refuse)
    monkeypatch.setattr(system_call, "setting", lambda name, default: paranoid)
    (line,) = refusal_for(os.getpid()).splitlines()
    assert advice in line


def test_another_architecture_is_named(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    assert "riscv64" in refusal_for(os.getpid())
