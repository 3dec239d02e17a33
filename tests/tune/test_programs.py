"""`tune --run` on planted programs: one for each kind of remedy, and the ways it can go wrong."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from math import exp
from pathlib import Path

import pytest

from ctview.tune.program.paired_runs import saving_of
from ctview.tune.program.setting import Setting
from tests.support import ctview, need_tool, unavailable

HEAD = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
CHURN = """
int main(void) {
    long sum = 0;
    for (int round = 0; round < 12; round++) {
        char *volatile block = malloc(40 << 20);
        for (long at = 0; at < 40 << 20; at += 4096) block[at] = round;
        sum += block[4096];
        free(block);
    }
    printf("%ld\\n", sum);
}
"""
# The first half of the iterations sleep, so the gain needs no second core.
UNEVEN = """
int main(void) {
    #pragma omp parallel for schedule(runtime) num_threads(4)
    for (int i = 0; i < 256; i++) if (i < 64) usleep(3000);
    puts("done");
}
"""
UNOPTIMIZED = """
static unsigned triple(unsigned x) { return 3 * x; }
int main(void) {
    unsigned sum = 0;
    for (unsigned i = 0; i < 60000000; i++) sum += triple(i);
    printf("%u\\n", sum);
}
"""
COUNTS_BITS = """
int main(int count, char **words) {
    unsigned long sum = 0;
    for (unsigned long i = 0; i < 60000000ul * count; i++) sum += __builtin_popcountl(i * 77);
    printf("%lu\\n", sum);
}
"""
CALLS = """
unsigned modulo(unsigned, unsigned);
int main(void) {
    unsigned x = 1;
    for (unsigned i = 0; i < 30000000; i++) x = modulo(x + i, 1024);
    printf("%u\\n", x);
}
"""
MODULO = "unsigned modulo(unsigned x, unsigned by) { return x % by; }\n"
# A profile shows that the divisor is always the same, so the division becomes a mask.
DIVIDES = """
volatile unsigned divisor = 1024;
int main(void) {
    unsigned x = 1;
    for (unsigned i = 0; i < 30000000; i++) x = (x + i) % divisor;
    printf("%u\\n", x);
}
"""
SUMS = """
float values[4000];
__attribute__((noinline)) float total(int count) {
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}
int main(int count, char **words) {
    float last = 0;
    for (int i = 0; i < 4000; i++) values[i] = VALUE;
    for (int round = 0; round < 60000; round++) values[0] = round % 2, last = total(3999 + count);
    printf("%.9g\\n", last);
}
"""
EXACT_SUMS, ROUNDED_SUMS = (SUMS.replace("VALUE", value) for value in ("i % 4", "1.0f / (i + 1)"))
MAKEFILE = "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) $^ -o $@ $(LDFLAGS)\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.chdir(tmp_path / "a b")


def plant(main, other=None, flags="-O2", compiler="gcc"):
    """Writes a project, and returns the options that tune it."""
    need_tool("make")
    Path("main.c").write_text(HEAD + main)
    if other:
        Path("other.c").write_text(other)
    settings = f"CC = {need_tool(compiler)}\nCFLAGS = {flags}\nLDFLAGS = {flags}\n"
    Path("Makefile").write_text(settings + MAKEFILE)
    return ["--run", "./program", "--build", "make"]


def built(main, flags="-O2"):
    plant(main, flags=flags)
    subprocess.run(["make", "-s"], check=True)
    return ["--run", "./program"]


def tuned(*options):
    done = ctview("tune", "--json", *options)
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith("ctview: The command will run many times")
    result = json.loads(done.stdout)
    return result, {remedy["id"]: remedy for remedy in result["remedies"]}


def refusal(*options):
    done = ctview("tune", *options)
    assert (done.returncode, done.stdout) == (2, ""), done.stdout
    return done.stderr


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def files_of_a_plain_build():
    subprocess.run(["make", "-s"], check=True)
    plain = files()
    subprocess.run("rm -f program *.o", shell=True, check=True)
    return plain


@pytest.mark.real_tools
class TestRemedies:
    def test_churn_gains_from_the_allocators_thresholds(self):
        result, _ = tuned(*built(CHURN), "--only", "allocator", "--budget", 40)
        assert result["saving"] > 0.4 and result["flags"] == []
        assert result["faults"]["after"] < result["faults"]["before"] / 4
        assert result["peak_memory"]["before"] == pytest.approx(42 << 20, rel=0.1)
        assert result["environment"]
        assert subprocess.check_output(result["commands"][0], shell=True) == b"66\n"

    def test_huge_pages_save_faults(self):
        if "[madvise]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
            _, remedies = tuned(*built(CHURN), "--only", "huge-pages")
            assert remedies["huge-pages"]["verdict"].startswith("not tried: the kernel")
            return
        _, remedies = tuned(*built(CHURN), "--only", "huge-pages", "--budget", 8)
        faults = remedies["huge-pages"]["faults"]
        assert faults["after"] < faults["before"] / 4

    def test_uneven_iterations_gain_from_a_schedule(self, monkeypatch):
        monkeypatch.setenv("OMP_SCHEDULE", "static")
        monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
        result, remedies = tuned(*built(UNEVEN, "-O2 -fopenmp"), "--budget", 25)
        assert result["environment"]["OMP_SCHEDULE"] == "dynamic,16" and result["saving"] > 0.4
        assert remedies["lto"]["verdict"] == "needs --build"

    def test_an_unoptimized_build_gains_and_is_left_as_it_was(self):
        options = plant(UNOPTIMIZED, flags="-g")
        plain = files_of_a_plain_build()
        result, _ = tuned(*options, "--only", "optimization")
        assert result["flags"] in (["-O2"], ["-O3"]) and result["saving"] > 0.5
        assert files() == plain
        assert subprocess.run(["make", "-sq"]).returncode == 0

    def test_a_remedy_named_alone_must_still_beat_the_level_that_it_includes(self):
        result, remedies = tuned(*plant(UNOPTIMIZED, flags="-g"), "--only", "fast-math")
        assert result["flags"] == ["-O3"] and not remedies["fast-math"]["chosen"]

    @pytest.mark.parametrize(
        ("prefix", "verdict"),
        [
            ("OMP_SCHEDULE=static OMP_PLACES=threads OMP_NUM_THREADS=77", "sets"),
            ("env -i", "clears"),
        ],
    )
    def test_a_variable_that_cannot_reach_the_program_is_not_tried(self, prefix, verdict):
        built(UNOPTIMIZED, "-O0")
        _, remedies = tuned("--run", f"{prefix} ./program", "--only", "openmp", "--budget", 8)
        assert remedies["openmp"]["verdict"].startswith(f"not tried: the command {verdict}")

    def test_the_commands_files_outlast_the_last_build_and_a_trials_are_named(self):
        plant(UNOPTIMIZED, flags="-g")
        command = './program > result; test -z "$OMP_PLACES" || touch error.log'
        build = "rm -f result && make"
        result, _ = tuned("--run", command, "--build", build, "--only", "openmp", "--budget", 12)
        assert Path("result").read_bytes() == subprocess.check_output("./program")
        assert result["warnings"] == ["These files appeared during the trials: error.log"]

    def test_native_is_chosen_only_by_name(self):
        if "popcnt" not in Path("/proc/cpuinfo").read_text():
            unavailable("this processor has no popcnt to gain from")
        options = plant(COUNTS_BITS, flags="-O3")
        result, remedies = tuned(*options, "--budget", 30)
        assert remedies["native"]["saving"] > 0.3 and remedies["native"]["price"]
        assert not remedies["native"]["chosen"] and "-march=native" not in result["flags"]
        Path("main.o").unlink()
        assert tuned(*options, "--only", "native")[0]["flags"] == ["-march=native"]

    @pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
    def test_lto_reaches_the_link(self, compiler):
        result, _ = tuned(*plant(CALLS, MODULO, compiler=compiler), "--only", "lto")
        assert result["flags"][0].startswith("-flto") and result["saving"] > 0.4

    def test_a_profile_gains_and_leaves_no_data(self):
        options = plant(DIVIDES)
        plain = files_of_a_plain_build()
        result, _ = tuned(*options, "--only", "pgo")
        assert result["saving"] > 0.3 and files() == plain
        assert result["training_flags"] == [f"-fprofile-generate={Path.cwd()}/pgo-data"]
        assert result["flags"][0] == f"-fprofile-use={Path.cwd()}/pgo-data"

    def test_clang_is_trained_too(self):
        options = plant(DIVIDES, compiler="clang-19")
        plain = files_of_a_plain_build()
        _, remedies = tuned(*options, "--only", "pgo", "--budget", 15)
        assert remedies["pgo"]["elapsed"] or "same code" in remedies["pgo"]["verdict"]
        assert files() == plain

    def test_a_sum_gains_from_reordering_and_its_loop_is_named(self):
        result, remedies = tuned(*plant(EXACT_SUMS), "--only", "fast-math")
        assert result["flags"] == ["-O3", "-ffast-math"] and result["saving"] > 0.3
        advice = remedies["fast-math"]["details"][0]
        assert "main.c:9" in advice and "#pragma omp simd reduction(+:sum)" in advice

    def test_a_copy_of_the_program_is_switched_too(self):
        plant(UNOPTIMIZED, flags="")
        result, _ = tuned(
            "--run", "./copy", "--build", "make && cp program copy", "--only", "optimization"
        )
        assert result["saving"] > 0.5 and files()["copy"] == files()["program"]

    def test_one_command_compiles_and_links_fortran(self):
        Path("sum.f90").write_text(
            "integer(8) :: i, s\ns = 0\ndo i = 1, 100000000\ns = s + 3\nend do\nprint *, s\nend\n"
        )
        build = f"{need_tool('gfortran')} sum.f90"
        result, _ = tuned("--run", "./a.out", "--build", build, "--only", "optimization")
        assert result["saving"] > 0.5


@pytest.mark.real_tools
class TestResults:
    def test_a_remedy_that_changes_the_output_is_shown_but_never_chosen(self):
        result, remedies = tuned(*plant(ROUNDED_SUMS), "--only", "fast-math")
        assert (result["saving"], result["flags"]) == (0, [])
        assert remedies["fast-math"]["saving"] > 0.3
        assert "line 1 of its standard output" in remedies["fast-math"]["verdict"]

    def test_a_test_may_allow_another_rounding(self):
        test = 'cmp -n 5 "$CTVIEW_OUTPUT" "$CTVIEW_PLAIN_OUTPUT"'
        result, _ = tuned(*plant(ROUNDED_SUMS), "--only", "fast-math", "--test", test)
        assert "-ffast-math" in result["flags"] and result["tested"]

    def test_a_written_file_is_checked_by_the_test_and_is_plain_at_the_end(self):
        plant(ROUNDED_SUMS)
        subprocess.run("make -s && ./program > right && rm program *.o", shell=True, check=True)
        options = ["--run", "./program > out", "--build", "make", "--test", "cmp out right"]
        result, remedies = tuned(*options, "--only", "fast-math")
        assert result["flags"] == [] and "--test fails" in remedies["fast-math"]["verdict"]
        assert files()["out"] == files()["right"]

    def test_a_fast_failure_is_no_gain(self):
        line = 'test -z "$MALLOC_TRIM_THRESHOLD_$LD_PRELOAD" && sleep 0.1'
        result, remedies = tuned("--run", line, "--only", "allocator")
        assert result["environment"] == {}
        assert remedies["allocator"]["verdict"] == "its exit status is 1 instead of 0"

    def test_a_program_that_nothing_helps_gets_nothing(self):
        result, remedies = tuned("--run", "sleep 0.2", "--only", "allocator", "--budget", 10)
        assert (result["saving"], result["environment"]) == (0, {})
        assert remedies["allocator"]["elapsed"]["before"] >= 0.2

    @pytest.mark.parametrize(
        ("options", "words"),
        [
            (["--run", "sleep 0.1; date +%N"], "two untuned runs differ: line 1"),
            (["--run", "sleep 0.1; date +%N >&2"], "standard error"),
            (["--run", "sleep 0.1", "--test", "false"], "with the untuned program, --test fails"),
            (["--run", "./absent"], "status 127"),
            (["--run", "sleep 20 & sleep 0.1"], "leaves processes running"),
            (["--run", "sleep 20", "--budget", "0.5"], "longer than --budget"),
            (["--run", "sleep 0.1", "--build", "echo oops; false"], "the build failed: oops"),
            (["--run", "sleep 0.1", "--build", "true"], "ctview saw no compile"),
            (["--run", "sleep 0.1", "--only", "lto"], "needs --build"),
            (["--run", "sleep 0.1", "--only", "unity"], "no remedy 'unity'"),
            (["--run", "sleep", "0.1"], "put quotes around it"),
            (["--run", "sleep 0.1", "--check"], "--check is for builds"),
            (["--build", "make"], "--build needs --run"),
        ],
    )
    def test_what_cannot_be_measured_is_refused(self, options, words):
        assert words in refusal(*options)

    def test_a_command_that_runs_nothing_of_the_build_is_refused(self):
        plant(UNOPTIMIZED)
        plain = files_of_a_plain_build()
        assert "runs no program" in refusal("--run", "sleep 0.1", "--build", "make")
        assert files() == plain

    def test_an_object_that_was_not_built_again_is_named(self):
        options = plant(CALLS, MODULO)
        subprocess.run(["make", "-s", "other.o"], check=True)
        result, _ = tuned(*options, "--only", "optimization", "--budget", 8)
        assert result["warnings"][0].startswith("other.o was linked but not built")

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_a_signal_during_a_trial_leaves_the_plain_build(self, number, tmp_path):
        plant(DIVIDES)
        plain, mark = files_of_a_plain_build(), tmp_path / "training"
        line = f"./program; if grep -q gcov program; then touch {mark}; sleep 60; fi"
        command = [sys.executable, "-m", "ctview", "tune", "--run", line, "--build", "make"]
        with subprocess.Popen([*command, "--only", "pgo"], stdout=subprocess.DEVNULL) as process:
            while not mark.exists():
                assert process.poll() is None
                time.sleep(0.02)
            os.kill(process.pid, number)
        assert process.returncode == 128 + number and files() == plain


def noisy_pairs(generator, ratio, count):
    def noise():
        return exp(generator.gauss(0, 0.04) + (0.5 if generator.random() < 0.05 else 0))

    return [(noise(), ratio * noise()) for _ in range(count)]


@pytest.mark.parametrize("ratio", [1.0, 0.7])
@pytest.mark.parametrize("count", [3, 5, 20])
def test_the_range_holds_the_true_saving(ratio, count):
    generator, held = random.Random(count), 0
    for _ in range(400):
        pairs = noisy_pairs(generator, ratio, count)
        saving = saving_of(pairs, [before for before, _ in noisy_pairs(generator, 1, 12)])
        held += saving.low <= 1 - ratio <= saving.high
    assert 0.9 <= held / 400 < 1


def test_combined_settings_keep_the_higher_level():
    first, second = Setting(flags=("-O3",)), Setting((("A", "1 2"),), ("-O2", "-flto"))
    assert str(first.plus(second)) == "A='1 2' -O3 -flto"
