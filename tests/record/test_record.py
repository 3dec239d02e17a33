"""Recording real builds and programs, through the Feed."""

import os
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest

from ctview.live.build import build, pacing
from ctview.live.build.commands import Kind, identify
from ctview.live.perf.collector import Collector
from ctview.record import traced_compile
from ctview.record.attach import attach
from ctview.record.command_session import Recording
from ctview.record.start import record
from ctview.record.thread_watch import ThreadWatch
from tests.live.watched import compiled, started, until
from tests.support import need_tool, row, rows, unavailable

pytestmark = pytest.mark.real_tools

SLOW = """#include <map>
#include <string>
int count() { std::map<std::string, int> m; m["a"] = 1; return m.size(); }
"""
ENDLESS = """constexpr long spin() { long n = 0; for (;;) for (int i = 0; i < 99999; i++) n ^= i; }
constexpr long never = spin();
"""
UNLIMITED = ["-fconstexpr-ops-limit=99999999999", "-fconstexpr-loop-limit=2000000000"]
BUSY = """#include <pthread.h>
#include <stdlib.h>
void *in_thread(void *p) { for (volatile long i = 0; i < 60000000; i++); return p; }
__attribute__((constructor)) void early(void) {
    volatile char *p = malloc(300 * 4096);
    for (int i = 0; i < 300; i++) p[i * 4096] = 1;
}
int main(void) { pthread_t t; pthread_create(&t, 0, in_thread, 0); return pthread_join(t, 0); }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("g++")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slow.cpp").write_text(SLOW)
    (tmp_path / "tiny.c").write_text("int main(void) { return 0; }\n")
    (tmp_path / "endless.cpp").write_text(ENDLESS)
    return tmp_path


def recorded(*command, **settings):
    recording = record([str(word) for word in command], capture=True, **settings)
    assert recording.wait_for_exit(60)
    assert recording.returncode == 0, list(recording.output)
    return recording.snapshot()


def script(text, **settings):
    return recorded("sh", "-ec", text, **settings)


def unit(profile, name):
    (found,) = (unit for unit in profile.units if unit.name == name)
    return found


def names(profile, view):
    return {cells["name"] for cells in rows(profile, view)}


def json_files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*.json")}


@pytest.mark.retried(reason="a late scan misses a job's last memory, or a short job")
def test_jobs_and_the_rest_add_up_to_what_the_kernel_counted(folder):
    (folder / "Makefile").write_text(
        "prog: slow.o tiny.o\n\tg++ -static -o $@ $^\n%.o: %.cpp\n\tg++ -g -c $<\n"
    )
    # The outer process writes down what its whole family used.
    counter = (
        "import os, resource as r, sys; os.system(sys.argv[1]); "
        "both = r.getrusage(r.RUSAGE_CHILDREN), r.getrusage(r.RUSAGE_SELF); "
        "open('used', 'w').write('%f %d %d' % (sum(u[0] + u[1] for u in both), "
        "sum(u.ru_minflt for u in both), both[0].ru_maxrss * 1024)); os._exit(0)"
    )
    profile = recorded(sys.executable, "-S", "-c", counter, f"sleep 0.3; {need_tool('make')} -j2")
    cpu, faults, peak = map(float, (folder / "used").read_text().split())
    assert profile.total["cpu"] == pytest.approx(cpu, abs=0.08)
    assert 0 < faults - profile.total["minor_faults"] < 1500  # the faults before exec are ctview's
    job = unit(profile, "slow.cpp")
    assert row(profile, "files", "slow.cpp")["file"] == str(folder / "slow.cpp")
    assert job.total["peak_memory"] == pytest.approx(peak, rel=0.15)
    assert job.total["cpu"] > cpu / 2
    assert 0 < job.start < job.end <= unit(profile, "ld prog").start + 0.01
    assert job.end < profile.overall.times[-1]
    assert profile.overall.peak("rss") > peak / 2
    assert not names(profile, "files") & {"make", "g++", "sh", "collect2"}
    assert (profile.formats, profile.metric, len(profile.timelines)) == (["record"], "cpu", 1)
    assert "mappings" not in profile.views


@pytest.mark.retried(reason="a late scan can miss the short job")
def test_the_last_faults_of_a_job_are_not_lost(folder):
    (folder / "last.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n#include <sys/resource.h>\n"
        "int main(void) { usleep(300000); volatile char *p = malloc(400 * 4096);"
        "for (int i = 0; i < 400; i++) p[i * 4096] = 1;"
        'struct rusage u; getrusage(RUSAGE_SELF, &u); printf("%ld", u.ru_minflt); }'
    )
    compiled(folder / "last.c", folder)
    (folder / "Makefile").write_text("all:\n\t./last >count; sleep 0.2\n")
    counted = unit(recorded(need_tool("make")), "last").total["minor_faults"]
    assert counted == pytest.approx(int((folder / "count").read_text()), abs=40)


def test_ninja_and_ccache_give_the_same_object_and_hide_nothing(folder, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(folder / "cache"))
    command = f"{need_tool('ccache')} g++ -g -c slow.cpp -o slow.o"
    (folder / "build.ninja").write_text(f"rule cc\n command = {command}\nbuild slow.o: cc\n")
    subprocess.run(command.split(), check=True)
    plain = (folder / "slow.o").read_bytes()
    (folder / "slow.o").unlink()
    assert unit(recorded(need_tool("ninja")), "slow.cpp").total["cpu"] > 0.05
    assert (folder / "slow.o").read_bytes() == plain
    assert any("No compiler was seen" in text for text in recorded("ninja").warnings)


def test_a_mixed_build_is_one_profile_with_lasting_ids(folder):
    clang = need_tool("clang-19")
    (folder / "other.cpp").write_text(SLOW)
    text = f"{clang} -g -c slow.cpp; read go <gate; g++ -c other.cpp; {clang} tiny.c"
    (folder / "Makefile").write_text(f"all:\n\t{text}\n")
    os.mkfifo("gate")
    recording = record([need_tool("make")], capture=True, trace_during=True)
    until(lambda: "headers" in recording.snapshot().views)
    early = recording.snapshot()
    assert recording.status.startswith("recording make: 1 done")
    (folder / "gate").write_text("\n")
    assert recording.wait_for_exit(60)
    profile = recording.snapshot()
    assert recording.status == "make exited with 0"
    assert profile.entries.name[: len(early.entries)] == early.entries.name
    job, number = unit(profile, "slow.cpp"), [u.name for u in profile.units].index("slow.cpp")
    assert row(profile, "files", "slow.cpp")["total"] == job.total
    stacks = profile.stacks
    traced = sum(c for c, u in zip(stacks.own["cpu"], stacks.unit, strict=True) if u == number)
    assert traced == pytest.approx(job.total["cpu"])
    header = next(cells for cells in rows(profile, "headers") if cells["name"].endswith("/map"))
    assert header["total"]["cpu"] > 0 < header["total"]["wall"]
    assert unit(profile, "other.cpp").total["cpu"] > 0
    assert unit(profile, "tiny.c").facts["compiler"] == "clang"
    assert not json_files(folder)
    subprocess.run([clang, "-g", "-c", "slow.cpp", "-o", "plain.o"], check=True)
    assert (folder / "slow.o").read_bytes() == (folder / "plain.o").read_bytes()


@pytest.mark.parametrize("clang", ["clang-14", "clang-19"])
def test_the_users_json_files_and_own_edits_of_clang_stay(folder, clang, monkeypatch):
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "# +-DMINE")
    functions = "".join(f"int f{n}(void) {{ return {n}; }}\n" for n in range(3000))  # to be seen
    (folder / "é x.c").write_text("#ifndef MINE\n#error\n#endif\n" + functions)
    (folder / "tiny.json").write_text('{"settings": 1}')
    os.utime("tiny.json", (5, 5))
    cc = need_tool(clang)
    profile = script(
        f"{cc} -c tiny.c; {cc} -c 'é x.c'; {cc} -c tiny.c -o asked.o -ftime-trace;"
        f"{cc} -E tiny.c; {cc} -E tiny.c; {cc} -M tiny.c; {cc} -fsyntax-only tiny.c"
    )
    assert json_files(folder) == {"tiny.json", "asked.json"}
    assert (folder / "tiny.json").read_text() == '{"settings": 1}'
    assert os.stat("tiny.json").st_mtime == 5
    assert unit(profile, "é x.c").facts["compiler"] == "clang"


def test_a_trace_that_the_user_asked_for_is_read_where_it_is(folder, monkeypatch):
    monkeypatch.setattr(traced_compile, "run_traced", None)  # so nothing is compiled twice
    os.mkdir("traces")
    profile = recorded(need_tool("clang-19"), "-c", "slow.cpp", "-ftime-trace=traces")
    assert "templates" in profile.views and not any("partial" in w for w in profile.warnings)
    assert json_files(folder) == {"traces/slow.json"}


def test_a_program_is_sampled_from_its_start_in_all_threads(folder):
    (folder / "busy.c").write_text(BUSY)
    profile = recorded(compiled(folder / "busy.c", folder))
    if any("perf" in text for text in profile.warnings):
        unavailable("perf events are not allowed here")
    assert row(profile, "functions", "early")["total"]["minor_faults"] == pytest.approx(300, abs=9)
    assert row(profile, "functions", "in_thread")["self"]["cpu"] > 0
    assert not any("Py" in name for name in names(profile, "functions"))
    assert profile.metric == "cpu"


def test_a_script_that_compiles_becomes_a_build(folder):
    (folder / "busy.c").write_text(BUSY)
    compiled(folder / "busy.c", folder)
    os.mkfifo("gate")
    command = ["sh", "-ec", "./busy; echo ran; read go <gate; g++ -c slow.cpp"]
    recording = record(command, capture=True)
    until(lambda: recording.output)
    early = recording.snapshot()
    (folder / "gate").write_text("\n")
    assert recording.wait_for_exit(60)
    profile = recording.snapshot()
    assert "slow.cpp" in names(profile, "files")
    assert "in_thread" not in names(profile, "functions")
    assert profile.entries.name[: len(early.entries)] == early.entries.name
    assert "files" not in script("gcc -c tiny.c", as_program=True).views


def test_samples_that_a_build_drops_are_not_unwound(monkeypatch):
    """Unwinding a compiler's samples takes so long that the next jobs would be missed."""
    read_the_rest, look = Mock(side_effect=Collector.close), ThreadWatch.look

    def slow_look(*arguments, **options):  # the compiler starts meanwhile
        look(*arguments, **options)
        time.sleep(0.05)

    monkeypatch.setattr(Collector, "close", lambda self: read_the_rest(self))
    monkeypatch.setattr(ThreadWatch, "look", slow_look)
    assert "slow.cpp" in names(script("sleep 0.02; g++ -c slow.cpp"), "files")
    read_the_rest.assert_not_called()


def test_an_error_in_the_sampler_leaves_the_build_and_its_figures(monkeypatch):
    monkeypatch.setattr(build.Compiler, "sample", lambda self: 1 / 0)
    profile = recorded("g++", "-c", "slow.cpp")
    assert unit(profile, "slow.cpp").total["cpu"] > 0
    assert any("ZeroDivisionError" in text for text in profile.warnings)
    monkeypatch.setattr(build.Build, "step", lambda self, now: 1 / 0)
    assert any("stopped early" in text for text in recorded("gcc", "-c", "tiny.c").warnings)


def test_a_second_interrupt_is_harder_and_the_output_is_whole():
    text = "trap 'echo caught' INT; seq 30000; echo é >/dev/tty; while :; do sleep 0.05; done"
    recording = record(["sh", "-c", text], capture=True, sample_lines=False)
    until(lambda: recording.output[-1:] == ["é"])
    recording.interrupt()
    until(lambda: "caught" in recording.output[-2:])
    assert recording.returncode is None
    recording.interrupt()
    assert recording.wait_for_exit(30)
    assert recording.returncode == 143
    assert recording.output[:30000] == [str(n + 1) for n in range(30000)]


def test_stopping_the_sampling_leaves_the_command_running():
    recording = record(["sleep", "30"], capture=True, sample_lines=False)
    recording.stop()
    assert (recording.finished, recording.returncode) == (True, None)
    recording.signal_all(signal.SIGHUP)
    assert recording.wait_for_exit(30)
    assert recording.returncode == 129


@pytest.mark.retried(reason="the compiler may start late, and clocks are read apart")
def test_attaching_to_a_running_compiler_says_what_it_does():
    with started("g++", "-c", "endless.cpp", *UNLIMITED, start_new_session=True) as driver:
        try:
            time.sleep(0.5)
            feed = attach(driver.pid, 0.1)
            until(lambda: "endless.cpp: " in feed.status and "spin" in feed.status)
            feed.wait(1)
            feed.stop()
        finally:
            os.killpg(driver.pid, 9)
    profile = feed.snapshot()
    job = unit(profile, "endless.cpp")
    assert profile.metric == "cpu"
    assert 0 < job.total["cpu"] <= job.total["wall"] + 0.02  # only what it used while watched
    assert row(profile, "constexpr", "spin")["total"]["cpu"] <= job.total["cpu"] + 0.02


@pytest.mark.parametrize(
    ("line", "kind", "name"),
    [
        ("cc1plus -MT x.c -include p.h a.cpp -dumpbase b.cpp -o a.s", Kind.COMPILE, "/src/a.cpp"),
        ("f951 ../m.F90 -cpp=/t/c.f90", Kind.COMPILE, "/m.F90"),
        ("lto1 -dumpbase ./p.ltrans0 @/t/x", Kind.COMPILE, "lto1 p.ltrans0"),
        ("clang -c a.c -o a.o", Kind.COMPILE, "/src/a.c"),
        ("clang -c a.c b.c", Kind.DRIVER, ""),
        ("gcc a.c -o p", Kind.DRIVER, ""),
        ("clang a.o -o p", Kind.LINK, "ld p"),
        ("x86_64-linux-gnu-g++-12 -c a.c", Kind.COMPILE, "/src/a.c"),
        ("gcc -x c -c cfg.in", Kind.COMPILE, "/src/cfg.in"),
        ("gcc p.h", Kind.COMPILE, "/src/p.h"),
        ("gcc --version", Kind.OVERHEAD, ""),
        ("clang-cl /nologo /DA=b.c /Iinc /Foa.obj /c -- a.cpp", Kind.COMPILE, "/src/a.cpp"),
        ("ifx -c m.f90 -module mods", Kind.COMPILE, "/src/m.f90"),
        ("cmake -E cmake_echo_color hello", Kind.OVERHEAD, ""),
        ("ar qc lib/libx.a a.o", Kind.TOOL, "ar libx.a"),
        ("as --64 -o obj/a.o /t/x.s", Kind.TOOL, "as a.o"),
        ("tool TOKEN=secret -o KEY=secret", Kind.TOOL, "tool"),
    ],
)
def test_what_a_command_line_is(line, kind, name):
    words = line.split()
    command = identify(words[0][:15], words[0], words, "/src")
    assert (command.kind, command.name) == (kind, name)


def test_sampling_never_gets_a_whole_core(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(128))
    assert pacing.duty(1, 1) < pacing.duty(64, 64) == pacing.duty(128, 128) < 1
    assert pacing.duty(1, 0.25) < pacing.duty(1, 1)  # a machine that is busy with other work


def test_wall_time_does_not_wait_for_a_busy_sampler(monkeypatch):
    busy = iter([4.0])
    monkeypatch.setattr(Recording, "_drain", lambda self: time.sleep(next(busy, 0)))
    assert 0.1 <= recorded("sleep", "0.1").total["wall"] < 4


def test_a_header_passed_through_to_clang_is_not_a_second_source():
    words = "clang++ -Xclang -include-pch -Xclang p.pch -Xclang -include -Xclang p.hxx -c a.cc"
    command = identify("clang++", "clang", words.split(), "/p")
    assert (command.kind, command.file) == (Kind.COMPILE, "/p/a.cc")
