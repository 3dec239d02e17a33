"""Names and callers of generated code, from real programs and the real kernel."""

import os
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from ctview.analysis.hide_library_code import own_code
from ctview.live.perf import perf_map
from ctview.live.perf.runtimes import GeneratedFunction, parse_name
from tests.live.perf.test_sampler import NOBODY, build, started, top  # noqa: F401 (a fixture)
from tests.support import ctview, need_tool, row, rows, unavailable

pytestmark = pytest.mark.real_tools

UNKNOWN, GAP = "(unknown in generated code)", "(callers may be missing)"
NAMES = "10000000 40 framed\n10000040 40 frameless\n0x10000080 0x40 caller\n"


@pytest.fixture
def jit(build):  # noqa: F811
    @contextmanager
    def running(mode, names=NAMES):
        with started(build("-fno-omit-frame-pointer", source="jit.c"), mode) as run:
            run.map = Path(f"/tmp/perf-{run.child.pid}.map")
            run.map.unlink(missing_ok=True)
            try:
                if names:
                    run.map.write_text(names)
                yield run
            finally:
                run.map.unlink(missing_ok=True)

    return running


def hottest(profile):
    return top(profile, "functions", "cpu")[0]


def share(profile, name, part="total"):
    whole = sum(found["self"].get("cpu", 0) for found in rows(profile, "functions"))
    return row(profile, "functions", name)[part]["cpu"] / whole


def names_in(profile):
    return {found["name"] for found in rows(profile, "functions")}


def test_names_and_callers(jit):
    with jit("framed") as run:
        run.work()
        profile = run.profile()
    assert hottest(profile) == "framed"
    assert all(share(profile, name) > 0.7 for name in ("caller", "enter", "main"))
    assert GAP not in names_in(profile)


def test_a_skipped_caller_is_marked(jit):
    with jit("frameless") as run:
        run.work()
        profile = run.profile()
    assert hottest(profile) == "frameless"
    assert share(profile, GAP) > 0.7
    assert share(profile, "main") > 0.7


def test_callers_through_pythons_trampolines(jit):
    with jit("trampoline", "100000c0 b py::work:/app/work.py\n") as run:
        run.work()
        profile = run.profile()
    assert hottest(profile) == "native"
    assert all(share(profile, name) > 0.7 for name in ("work", "enter", "main"))


def test_a_note_says_how_to_get_a_map_and_a_late_one_is_read(jit):
    with jit("framed", None) as run:
        run.work()
        run.sampler.settle(run.exact)
        assert hottest(before := run.builder.snapshot()) == UNKNOWN
        assert any("/tmp/perf-PID.map" in warning for warning in before.warnings)
        run.map.write_text(NAMES)
        run.work()
        assert share(run.profile(), "framed") > 0.2


def test_a_map_that_is_written_at_exit_names_all_samples(jit):
    with jit("framed", None) as run:
        run.work()
        run.sampler.drain()
        run.map.write_text(NAMES)
        assert UNKNOWN not in names_in(run.profile())


def test_each_sample_gets_the_name_of_its_time(jit):
    with jit("framed") as run:
        run.work()
        run.sampler.drain()
        with run.map.open("a") as stream:
            stream.write("10000000 20 replacement\n")
        run.work()
        profile = run.profile()
    assert share(profile, "framed") > 0.2
    assert share(profile, "replacement") > 0.2


def test_a_child_keeps_its_parents_names(jit):
    with jit("fork") as run:
        run.work()
        assert hottest(run.profile()) == "framed"


def test_names_do_not_outlive_an_exec(jit):
    with jit("exec") as run:
        time.sleep(0.1)
        run.work()
        run.work()
        assert hottest(run.profile()) == UNKNOWN


def make_old(path):
    os.utime(path, (time.time() - 60,) * 2)


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(path, NOBODY, NOBODY)


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


def make_link(path):
    path.unlink()
    path.symlink_to(__file__)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (make_old, "is older than the process"),
        (give_away, "is not owned by the user who runs"),
        (make_pipe, "is not a regular file"),
        (make_link, "is not a regular file"),
    ],
)
def test_a_map_that_is_not_the_processs_own_gives_no_names(jit, spoil, reason):
    with jit("framed") as run:
        spoil(run.map)
        run.work()
        profile = run.profile()
    assert hottest(profile) == UNKNOWN
    assert any(reason in warning for warning in profile.warnings)


def test_a_container_has_its_own_pid_and_tmp(build):  # noqa: F811
    unshare = [need_tool("unshare"), "-rmpf", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("cannot make namespaces")
    script = 'exec 3<"$0"; mount -t tmpfs none /tmp && printf "$1" >/tmp/perf-$$.map'
    script += " && exec /proc/self/fd/3 framed"
    with started(*unshare, "sh", "-c", script, build(source="jit.c"), NAMES) as run:
        run.sampler.follow(psutil.Process(run.child.pid).children()[0].pid)
        run.work()
        run.exact = {}  # the counters are those of unshare
        assert hottest(run.profile()) == "framed"


@pytest.fixture
def read_map(tmp_path):
    path = tmp_path / "map"
    path.touch()
    file = perf_map.MapFile(os.open(path, os.O_RDONLY))

    def after_writing(text, address):
        path.write_bytes(text)
        file.update(float("inf"))
        return file.name_at(address, len(text), may_be_later=False)

    after_writing.file = file
    return after_writing


def test_damaged_lines_are_skipped(read_map):
    damage = b"\xff\0junk\n10 0 empty\n10 ffffffffffffffff all\nffffffffffffffff 8 high\n10 8 \n"
    text = b"10 8 good\r\n" + damage + b"x" * (1 << 18) + b"10 8 tail\n20 8 last\n30 8 unfini"
    assert [read_map(text, address) for address in (0x10, 0x18, 0x27, 0x30)] == [
        b"good",
        None,
        b"last",
        None,
    ]
    assert read_map(text + b"shed\n", 0x30) == b"unfinished"


def test_a_rewritten_map_replaces_the_old_one(read_map):
    assert read_map(b"10 8 old\n20 8 gone\n", 0x10) == b"old"
    rewritten = b"30 8 new\n10 8 moved here\n"
    assert read_map(rewritten, 0x10) == b"moved here"
    assert read_map(rewritten, 0x20) is None
    assert read_map(b"", 0x10) is None


@pytest.mark.parametrize("limit", ["MOST_LINES", "_MAX_UNREAD_BYTES"])
def test_only_the_end_of_a_huge_map_is_used(read_map, monkeypatch, limit):
    monkeypatch.setattr(perf_map, limit, 100)
    text = b"".join(b"%x 1 f%d\n" % (number, number) for number in range(1000))
    assert (read_map(text, 1), read_map(text, 999)) == (None, b"f999")
    assert read_map.file.is_truncated


@pytest.mark.parametrize(
    ("raw", "function"),
    [
        (b"double Hot.mix(int)", ("double Hot.mix(int)",)),
        (b"int java.lang.String.hashCode()", ("int java.lang.String.hashCode()", None, None, True)),
        (b"JS:*fib /my app/a.js:2:13", ("fib", "/my app/a.js", 2)),
        (b"LazyCompile:~get size file:///a.mjs:7", ("get size", "/a.mjs", 7)),
        (b"JS:^ /a.js:5:1", ("(anonymous at a.js:5)", "/a.js", 5)),
        (b"JS:~join node:path:9:3", ("join", "node:path", 9, True)),
        (b"py::A.run:/app/a.py", ("A.run", "/app/a.py")),
        (b"_Z1fi", ("f(int)",)),
        (b"\x1b[2J[bold]\xff\xe2\x80\xae", ("\ufffd[2J[bold]\ufffd\ufffd",)),
    ],
)
def test_spelling(raw, function):
    assert parse_name(raw) == GeneratedFunction(*function)


def recorded_stacks(folder, *command):
    """The share of the CPU time under each function, and under each pair of caller and callee."""
    saved = folder / "out.ctv"
    script = 'echo $$ >pid; exec "$@"'
    try:
        ctview("record", "-o", saved, "--", "sh", "-c", script, "sh", *command, cwd=folder)
    finally:
        Path(f"/tmp/perf-{(folder / 'pid').read_text().strip()}.map").unlink(missing_ok=True)
    costs = Counter()
    for line in ctview("export", saved, "--to", "folded", "--metric", "cpu").stdout.splitlines():
        stack, cost = line.rsplit(" ", 1)
        frames = stack.split(";")
        for key in {"all", *frames, *pairwise(frames)}:
            costs[key] += float(cost)
    return Counter({key: cost / costs["all"] for key, cost in costs.items()})


def test_node(tmp_path):
    (tmp_path / "a.js").write_text(
        "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }\n"
        "function outer() { return fib(40) + 1 }\n"
        "outer()\n"
    )
    options = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    shares = recorded_stacks(tmp_path, need_tool("node"), *options, "a.js")
    assert shares["outer", "fib"] > 0.5


def test_java(tmp_path):
    (tmp_path / "Sum.java").write_text(
        "public class Sum {\n"
        "  static long add(long x) { for (int i = 0; i < 999999; i++) x = x * 31 ^ i; return x; }\n"
        "  public static void main(String[] arguments) {\n"
        "    long x = 0; for (int i = 0; i < 900; i++) x = add(x); System.out.println(x); } }\n"
    )
    subprocess.run([need_tool("javac"), "Sum.java"], cwd=tmp_path, check=True)
    options = ["UnlockDiagnosticVMOptions", "DumpPerfMapAtExit", "PreserveFramePointer"]
    options = [f"-XX:+{option}" for option in options]
    shares = recorded_stacks(tmp_path, need_tool("java"), *options, "Sum")
    assert shares["Interpreter", "long Sum.add(long)"] > 0.5


def test_rusts_library_is_charged_to_the_calling_line(build, tmp_path):  # noqa: F811
    (tmp_path / "keys.rs").write_text(
        "fn main() {\n"
        "    let mut set = std::collections::HashSet::new();\n"
        "    println!(); std::io::stdin().read_line(&mut String::new()).unwrap();\n"
        "    for i in 0..3_000_000u64 { set.insert((i % 9999).to_string()); }\n"
        "    println!(); std::io::stdin().read_line(&mut String::new()).unwrap();\n"
        "}\n"
    )
    subprocess.run([need_tool("rustc"), "-O", "-g", "keys.rs"], cwd=tmp_path, check=True)
    with started(tmp_path / "keys") as run:
        run.work()
        profile = run.profile()
    assert top(profile, "lines", "cpu")[0] == "keys.rs:4"
    assert hottest(own_code(profile)) == "keys::main"
    assert not [name for name in names_in(profile) if "$" in name or name.startswith("_R")]
