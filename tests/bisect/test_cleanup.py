"""After bisect has ended, an ordinary build keeps nothing that has bisect's flags."""

import signal
import sys
from pathlib import Path

import pytest

from tests.bisect.test_bisect import ENDS, OPTIMIZED, bisect, folder, plant, shell  # noqa: F401
from tests.live.watched import started, until
from tests.support import ctview, need_tool

pytestmark = pytest.mark.real_tools

LINK = "p: main.o f1.o f2.o\n\tgcc -o $@ $^\n"
MAKEFILES = {
    "plain": LINK,
    "secondary objects": f"all: p\n.PHONY: all\n{LINK}.SECONDARY:\n",
    "renamed objects": f"{LINK}%.o: %.c\n\tgcc -c $< -o $@.new && mv $@.new $@\n",
    "one command": "p: main.c f1.c f2.c\n\tgcc -o $@ $^\n",
    "generator": (
        "p: main.c f1.c made.c\n\tgcc -o $@ $^\nmade.c: main.c f1.c f2.c\n"
        '\tgcc $^ -o gen; ./gen; echo "int f2(void) { return $$?; }" >$@\n'
    ),
    "archive": "p: main.o f.a\n\tgcc -o $@ $^\nf.a: f1.c f2.c\n\tgcc -c $^ && ar rc $@ f?.o\n",
    "stamp": (
        "p: main.o stamp\n\tgcc -o $@ main.o f1.o f2.o\nstamp: f1.c f2.c\n\tgcc -c $^ && date >$@\n"
    ),
    "stamp of an inner make": (
        "p: main.o stamp\n\tgcc -o $@ main.o f1.o f2.o\nstamp:\n\t$(MAKE) f1.o f2.o && touch $@\n"
    ),
    "copied objects": f"{LINK}%.o: %.c\n\tgcc -c $< -o $*.raw && cp $*.raw $@\n",
    "assembly": f"{LINK}f2.o: f2.s\n\tas $< -o $@\nf2.s: f2.c\n\tgcc -S $<\n.SECONDARY:\n",
    "libtool": (
        "p: main.o f1.lo f2.lo\n\tgcc -o $@ main.o .libs/*.o\n%.lo: %.c\n\tmkdir -p .libs\n"
        "\tgcc -c $< -o .libs/$*.o\n\techo '# $@ - a libtool object file' >$@\n"
    ),
}


@pytest.mark.parametrize("kind", MAKEFILES)
def test_after_a_signal_while_the_tree_has_the_bad_flags(kind):
    plant({2: OPTIMIZED}, count=3)
    Path("Makefile").write_text(MAKEFILES[kind])
    done = ctview("bisect", *ENDS, "--build", "make", "--test", "./p || kill $PPID")
    assert done.returncode == 130, done.stderr
    assert shell("make && ./p") == 0


@pytest.mark.parametrize("archive", ["f.a", "f.lib"])
def test_an_archive_that_existed_gets_its_members_back(archive):
    plant({2: OPTIMIZED}, count=3)
    Path("Makefile").write_text(
        f"ARFLAGS = rU\np: main.o {archive}\n\tgcc -o $@ $^\n"
        f"{archive}: {archive}(f1.o) {archive}(f2.o)\n"
    )
    assert shell("make") == 0
    before = Path(archive).read_bytes()
    done = ctview("bisect", *ENDS, "--build", "make -B", "--test", "./p || kill $PPID")
    assert done.returncode == 130, done.stderr
    assert Path(archive).read_bytes() == before
    assert shell("make && ./p") == 0


def test_a_stamp_under_ninja():
    plant({2: OPTIMIZED}, count=3)
    Path("build.ninja").write_text(
        "rule all\n command = gcc -c $in && gcc *.o -o q && cp q p && touch $out\n"
        "build stamp: all main.c f1.c f2.c\n"
    )
    done = ctview("bisect", *ENDS, "--build", need_tool("ninja"), "--test", "./p || kill $PPID")
    assert done.returncode == 130, done.stderr
    assert shell("ninja && ./p") == 0


def test_a_file_with_the_name_of_a_phony_target_is_left_alone():
    plant({2: OPTIMIZED}, count=3)
    Path("all").touch()
    Path("Makefile").write_text(
        ".PHONY: all\nall:\n\ttest '$(strip $(MAKEFILE_LIST))' = Makefile && gcc *.c -o p\n"
    )
    done = ctview("bisect", *ENDS, "--build", "make", "--test", "./p || kill $PPID")
    assert done.returncode == 130, done.stderr
    assert Path("all").exists()


def test_after_a_result_and_without_touching_the_sources():
    plant({2: OPTIMIZED}, count=3)
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    assert "are removed" in bisect(build="make CFLAGS=")["objects"]
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_after_a_signal_in_the_middle_of_a_build_whose_job_ignores_it(number):
    plant({2: OPTIMIZED}, count=3)
    Path("build.ninja").write_text(
        "rule cc\n command = gcc -c $in -o $out\n"
        "rule link\n command = gcc $in -o $out && { ./p || sh stuck; }\n"
        + "".join(f"build {name}.o: cc {name}.c\n" for name in ("main", "f1", "f2"))
        + "build p: link main.o f1.o f2.o\n"
    )
    Path("stuck").write_text("trap '' INT; echo $$ >new; mv new pid; exec sleep 60\n")
    command = ["bisect", *ENDS, "--build", f"{need_tool('ninja')} && true", "--test", "./p"]
    with started(sys.executable, "-m", "ctview", *command) as process:
        until(Path("pid").exists)
        process.send_signal(number)
        assert process.wait(30) == 130
    until(lambda: not Path("/proc", Path("pid").read_text().strip(), "exe").exists())
    assert [*Path().glob("*.o"), *Path().glob("p")] == []
    assert shell("ninja && ./p") == 0
