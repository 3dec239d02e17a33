"""What a log puts before each line goes, and a report's own first column stays."""

import pytest

from ctview.load.detect import read
from ctview.parsers.input import Input
from tests.parsers.test_every_format import FORMATS, clean_result, result, samples
from tests.support import row, rows

REPORT = """\
Time variable                                   usr           sys          wall           GGC
 phase parsing                      :   3.00 ( 75%)   0.00 (  0%)   3.00 ( 75%)    50M ( 62%)
 phase opt and generate             :   1.00 ( 25%)   0.00 (  0%)   1.00 ( 25%)    30M ( 38%)
 |overload resolution               :   2.00 ( 50%)   0.00 (  0%)   2.00 ( 50%)    20M ( 25%)
 template instantiation             :   3.00 ( 75%)   0.00 (  0%)   3.00 ( 75%)    50M ( 62%)
 expand                             :   1.00 ( 25%)   0.00 (  0%)   1.00 ( 25%)    30M ( 38%)
 TOTAL                              :   4.00          0.00          4.00           80M
"""
LOG = f"g++ -O2 -ftime-report -c kiln.cpp -o kiln.o\n\n{REPORT}"
# `{0}` is the number of the line.
MARGINS = ["| ", "│ ", "{0:6}\t", "{0}:", "{0:3}. ", "{0:4} | ", "{0} "]
MARKS = ["# ", " * ", "// ", "+", "+ ", "-"]
OTHERS = [
    "remote: ",
    "[INFO] ",
    "[INFO]      [exec] ",
    "  cargo:warning=",
    "npm ERR! ",
    'Step #1 - "build": ',
    "==> default: ",
    "builder  | ",
    ":info:build ",
    "[1,0]<stderr>:",
    "logs/build.txt:{0}:",
    "[ {0:4}.250000] ",
    "[pod/kiln-7d/build] ",
    "// ",
    "+",
    "2026-01-02 03:04:05,{0:03} INFO ",
    "2026-01-02T03:04:05+0100 host make[{0}]: ",
    "2026-01-02T03:04:05.{0:09}Z stderr F ",
    "I0102 03:04:05.{0:06} 77 run.cc:12] ",
    "Fri Jan  2 03:04:05 UTC 2026: ",
    "#7 {0}.25 | ",
    "| [03:04:05] ",
    "> {0:3}  ",
]


def behind(prefix, text):
    return "".join(prefix.format(n) + line for n, line in enumerate(text.splitlines(True), 1))


def formats_changed_by(prefix):
    texts = {name: samples()[name] for name in FORMATS if samples()[name].count(b"\n") > 2}
    return [
        name
        for name, text in texts.items()
        if b"\0" not in text
        and result(behind(prefix, text.decode()).encode()) != clean_result(name)
    ]


def tidied(text):
    return "".join(block for _, block in Input.of(text.encode()).blocks())


@pytest.mark.parametrize("prefix", MARGINS + OTHERS)
def test_any_prefix_before_a_report(prefix):
    text = f"The log ends so:\n{behind(prefix, LOG)}Why is that?\n"
    (profile,) = read(Input.of(text.encode()))
    assert (profile.total["wall"], profile.warnings) == (4, [])
    assert [found["name"] for found in rows(profile, "passes")].count("overload resolution") == 0
    assert row(profile, "overlapping", "overload resolution")
    assert result(text.encode()) == result(LOG.encode())


@pytest.mark.parametrize("prefix", MARGINS)
def test_bars_and_line_numbers_before_every_format(prefix):
    assert formats_changed_by(prefix) == []


@pytest.mark.parametrize("prefix", [*MARKS, "remote: "])
@pytest.mark.parametrize(
    "name",
    ["clang-build-analyzer", "msvc", "nvcc-time", "gnu-time", "valgrind-annotate", "perf-stat"],
)
def test_a_report_in_a_comment_or_a_patch(name, prefix):
    text = samples()[name].decode()
    marked = "".join(f"{prefix}{line}".rstrip() + "\n" for line in text.splitlines())
    assert result(f"int a;\n{marked}int b;\n".encode()) == clean_result(name)


@pytest.mark.parametrize("prefix", ["# ", " * ", "+"])
def test_a_mark_before_every_line_of_every_format(prefix):
    assert formats_changed_by(prefix) == []


@pytest.mark.parametrize("prefix", ["# ", " * ", "+"])
@pytest.mark.parametrize(
    "excerpt",
    [
        "".join(f"{n}0 ms: {n}.h (included 3 times, avg 30 ms), included via:\n" for n in "975"),
        "".join(f"a.cu , step {n} , a.cu , a.o ,  , nvcc , 1.5000 , ms\n" for n in range(3)),
        "Ir\n900 (100.0%)  PROGRAM TOTALS\n\nIr  file:function\n900 (100.0%)  a.c:f\n",
        "12.50 msec task-clock # 0.9\n70      page-faults\n1.5 seconds time elapsed\n",
        "User time (seconds): 0.08\nSystem time (seconds): 0.50\nFile system inputs: 8\n",
        "  70.00%  a  a  [.] f\n  20.00%  a  a  [.] g\n  10.00%  a  a  [.] h\n",
    ],
)
def test_a_marked_excerpt_with_no_heading(prefix, excerpt):
    clean = result(excerpt.encode())
    assert not isinstance(clean, str)
    assert result(f"int a;\n{behind(prefix, excerpt)}int b;\n".encode()) == clean


@pytest.mark.parametrize("prefix", ["| ", "remote: ", "{0:6}\t", "[WARNING] "])
def test_remarks_keep_their_paths(prefix):
    remarks = "my src/a.c:3:5: optimized: loop vectorized using 16 byte vectors\n" * 3
    for text in (remarks, behind(prefix, remarks.replace("my ", ""))):
        (profile,) = read(Input.of(f"It says:\n{text}".encode()))
        path = "my src/a.c" if text is remarks else "src/a.c"
        assert [(remark.file, remark.count) for remark in profile.remarks] == [(path, 3)]


@pytest.mark.parametrize("prefix", ["| ", "{0:6}\t", "remote: "])
def test_a_prefix_holds_far_from_the_heading(prefix):
    text = REPORT + "a line of no interest\n" * 30_000
    lines = tidied(behind(prefix, text) + "Done.\n").splitlines()
    assert len(set(lines) - {*text.splitlines(), "Done."}) == 0


@pytest.mark.parametrize(
    "text",
    [
        "0\t10\t5\ta.o\t0123456789abcdef\n1\t12\t5\tb.o\t0123456789abcdef\n2\t9\t5\tc.o\t0123456789ab\n",
        "fn=main\n16 3\n17 4\n18 5\n",
        "".join(f"170955006{n}  1000  41  1.00  0.00  900  400  2.50  kiln\n" for n in range(4)),
        "[1]  9.0  0.00  0.01  f [1]\n[2]  8.0  0.00  0.01  g [2]\n[3]  7.0  0.00  0.01  h [3]\n",
        "[1/3] Building a.o\n[2/3] Building b.o\n[3/3] Building c.o\n",
        "[k] clear_page  5.00%\n[k] copy_page  4.00%\n[k] do_fault  3.00%\n",
        "[CC] a.c\n[CC] b.c\n[CC] c.c\n",
        "make[1]: Entering directory 'a'\nmake[1]: Nothing to be done\nmake[1]: Leaving\n",
        "tmux: server;main;f 3\ntmux: server;main;g 4\ntmux: server;main;h 5\n",
        "[libc.so] 3\n[unknown] 4\n[vdso] 1\n",
        " |name lookup : 1\n |overload resolution : 2\n |template : 3\n",
        "a.c:3:5: note: here\n    3 | for (;;)\n    4 |   f();\n    5 | }\n",
        "# Samples: 9  of event 'cycles'\n#\n# Overhead  Symbol\n#\n  90.00%  [.] f\n",
        "# cmdline : perf record -e task-clock\n# event : name = task-clock\n#\na 7 1.5: 1\n",
        "+   70.00%  [.] f\n+   20.00%  [.] g\n+   10.00%  [.] h\n",
        "fn=main\n+1 3\n+2 4\n+1 5\n* 2\n* 3\n* 4\n",
        " expand  : phase setup  : 0.00\n expand  : 0.01\n expand  : 0.02\n",
    ],
)
def test_a_first_column_is_no_prefix(text):
    assert tidied(text) == text


def test_numbers_go_only_while_they_count():
    flat = "  12  34  56 Kiln:Fire ()\n"
    assert tidied(behind("{0} ", REPORT) + flat) == REPORT + flat
