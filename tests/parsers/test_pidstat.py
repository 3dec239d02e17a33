import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.model.errors import ParseError
from ctview.model.timeline import CPU, MAJOR_RATE, MINOR_RATE, RSS, VIRTUAL
from ctview.parsers import detectors
from ctview.parsers.input import Input
from ctview.parsers.pidstat import parse
from tests.support import corpus_cases, corpus_file, need_tool

TEXT = (Path(__file__).parent / "fixtures/pidstat/two-processes.txt").read_text()
BANNER = "Linux 6.1.0 (host) \t01/02/26 \t_x86_64_\t(2 CPU)\n\n"


def at(time):
    return f"10:{time // 60:02}:{time % 60:02}" if isinstance(time, int) else time


def heading(time):
    return f"\n{at(time)}  UID  PID  minflt/s  majflt/s  VSZ  RSS  %MEM  Command\n"


def row(time, rate=10, pid=7, command="cc1"):
    return f"{at(time)}  1000  {pid}  {rate:.2f}  1.00  4096  2048  0.10  {command}\n"


def run(*times, **values):
    return BANNER + heading(times[0]) + "".join(row(time, **values) for time in times[1:])


def read(text):
    return parse(Input.of(text.encode()))


def shape(text):
    """The times and minor faults of the only process, and the warnings."""
    profile = read(text)
    (timeline,) = profile.timelines
    return list(timeline.times), timeline.minor_faults, " ".join(profile.warnings)


@pytest.mark.parametrize(("name", "expected"), corpus_cases("pidstat"))
def test_corpus(name, expected):
    profile = parse(Input.of(corpus_file(name).read_bytes()))
    timelines = profile.timelines
    largest = max(timelines, key=lambda timeline: timeline.peak(RSS))
    found = {
        "format": profile.formats[0],
        "memory_samples": sum(
            RSS in process.values_at(index)
            for process in timelines
            for index in range(len(process.times))
        ),
        "processes": len(timelines),
        "peak_rss_kib": pytest.approx(largest.peak(RSS) / 1024),
        "peak_pid": largest.pid,
        "peak_minflt_per_s": max(timeline.peak(MINOR_RATE) for timeline in timelines),
        "seconds_first_to_last_sample": largest.times[-1] - largest.times[0],
    }
    assert {key: found[key] for key in expected} == expected
    assert bool(profile.warnings) == name.endswith("-Hh.txt")  # which has a single sample


def test_detects_pidstat_only(whole_corpus):
    for name, text, expected in whole_corpus:
        assert detectors.pidstat(text) == (expected["format"] == "pidstat"), name
    assert not detectors.pidstat("  PID USER  PR  NI  VIRT  RES  %CPU  Command\n")


def test_tables_of_one_interval_join():
    cpu = "\n10:00:00 UID PID %usr %system %guest %CPU CPU Command\n"
    cpu += "10:00:02 0 7 1.0 2.0 0.0 130.5 3 cc1\n"
    (timeline,) = read(BANNER + cpu + heading(0) + row(2)).timelines
    assert (list(timeline.times), timeline.minor_faults, timeline.major_faults) == ([2], 20, 2)
    assert timeline.values_at(0) == {
        CPU: 130.5,
        MINOR_RATE: 10,
        MAJOR_RATE: 1,
        VIRTUAL: 4 << 20,
        RSS: 2 << 20,
    }
    assert read(BANNER + cpu).timelines[0].minor_faults is None


def test_threads_are_not_counted_again():
    (timeline,) = read(corpus_file("pidstat/generated/r-threads.txt").read_text()).timelines
    assert (timeline.command, timeline.minor_faults) == ("grow", 5 * 9015.8)


def test_command_with_spaces_and_digits():
    assert read(run(0, 1, command="a 1.00 [b] 2")).timelines[0].command == "a 1.00 [b] 2"


def test_idle_intervals_add_no_faults():
    text = (
        BANNER + heading(0) + heading(2) + row(4) + heading(4) + heading(6) + heading(8) + row(10)
    )
    assert shape(text) == ([4, 10], 40, "")


def test_idle_intervals_without_start_times():
    top = heading("# Time")
    assert shape(BANNER + top + row(2) + top * 3 + row(8) + top * 2 + row(12)) == (
        [2, 8, 12],
        60,
        "",
    )


@pytest.mark.parametrize("times", [(0, 1, 2, 4, 5), (0, 2, 3, 4, 5), (0, 1, 3, 3, 4)])
def test_whole_second_clock_does_not_stretch_an_interval(times):
    assert shape(run(*times)) == (list(times[1:]), 40, "")


def test_interval_in_which_pidstat_was_held_up():
    assert shape(run(0, 1, 2) + heading(2) + row(9) + heading(9) + row(10))[1] == 100


def test_rows_left_out_of_a_paste():
    times, faults, warnings = shape(run(0, 1, 2) + "...\n" + row(50) + row(51))
    assert (times, faults) == ([1, 2, 50, 51], 40)
    assert "input:8: samples are missing" in warnings


@pytest.mark.parametrize("banner", [BANNER, ""])
def test_runs_in_a_row_have_their_own_intervals(banner):
    first, second = (
        listing.replace(BANNER, banner) for listing in (run(0, 1, 2, 3), run(60, 62, 64))
    )
    assert shape(first + second) == shape(second + first) == ([1, 2, 3, 62, 64], 70, "")


def test_overlapping_runs_count_each_fault_once():
    assert shape(run(0, 1, 2) * 2) == ([1, 2], 20, "")
    assert shape(run(0, 1, 2, 3) + run(1, 3, 5))[1] == 50


def test_run_of_another_day():
    times, faults, warnings = shape(run(0, 1, 2) + run(0, 1).replace("01/02", "01/09"))
    assert (times, faults) == ([1, 2, 3], 30)
    assert "another date" in warnings


def test_exec_keeps_a_process_but_a_reused_number_or_another_host_does_not():
    text = run(0, 1, command="sh") + row(2) + row(3, pid=8) + row(4, command="ld")
    timelines = read(text + run(4, 5, command="ld").replace("host", "other")).timelines
    assert [(process.pid, process.command, list(process.times)) for process in timelines] == [
        (7, "cc1", [1, 2]),
        (8, "cc1", [3]),
        (7, "ld", [4]),
        (7, "ld", [5]),
    ]


@pytest.mark.parametrize(
    "clocks",
    [
        ("23:59:59", "00:00:00", "00:00:01"),
        ("11:59:59 AM", "12:00:00 PM", "12:00:01 PM"),
        ("12:59:59 PM IST", "01:00:00 PM IST", "01:00:01 PM IST"),
        ("12:59:59 vm.", "01:00:00 nm.", "01:00:01 nm."),
        ("12時59分59秒", "13時00分00秒", "13時00分01秒"),
        ("오후 11시 59분 59초", "오전 12시 00분 00초", "오전 12시 00분 01초"),
        ("9.59.59", "10.00.00", "10.00.01"),
        ("1800000000", "1800000001", "1800000002"),
    ],
    ids=lambda clocks: ascii(clocks[0]),
)
def test_clocks(clocks):
    assert shape(run(*clocks)) == ([1, 2], 20, "")


def test_end_of_summer_time():
    times, faults, warnings = shape(run("02:59:55", "02:59:57", "02:59:59", "02:00:01", "02:00:03"))
    assert (times, faults) == ([2, 4, 6, 8], 80)
    assert "the clock goes back" in warnings


def test_rates_since_boot_are_left_out():
    profile = read(run(0, 0) + run(5, 5))
    (timeline,) = profile.timelines
    assert (list(timeline.times), timeline.minor_faults) == ([0, 5], None)
    assert timeline.series.keys() == {RSS, VIRTUAL}
    assert "no interval" in profile.warnings[0]


def wrapped(width):
    return lambda text: "".join(textwrap.fill(line, width) + "\n" for line in text.splitlines())


PASTES = {
    "collapsed": lambda text: re.sub("[ \t]+", " ", text),
    "tabs": lambda text: re.sub(" +", "\t", text),
    "indented": lambda text: textwrap.indent(text, "    "),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "commas": lambda text: re.sub(r"(?<=\d)\.(?=\d\d )", ",", text),
    "no final newline": lambda text: text.partition("Average")[0].rstrip(),
    "among prose": lambda text: f"My PID is 7.\n10:00:00 it began\n{text}\n10:05:00 it ended\n",
    "wrapped at 72": wrapped(72),
    "wrapped at 60": wrapped(60),
}


@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
def test_pasted_forms(paste):
    assert detectors.pidstat(paste(TEXT))
    assert read(paste(TEXT)) == read(TEXT)
    assert [list(process.times) for process in read(TEXT).timelines] == [[1, 2, 3, 4]] * 2


def test_lost_headings():
    profile = read(TEXT.split("Command\n", 1)[1])
    assert profile.timelines == read(TEXT).timelines
    assert "guessed" in profile.warnings[0]
    rows = textwrap.indent(row(2) + row(4) + row(6), "  ")
    assert detectors.pidstat(rows)
    assert shape(rows)[:2] == ([2, 4, 6], 60)


def test_damaged_row_is_skipped_with_a_warning():
    times, _, warnings = shape(run(0, 1) + row(2).replace("4096", "inf") + row(3))
    assert times == [1, 3]
    assert "input:6: skipped" in warnings


def test_report_without_memory_or_cpu_says_which_options_give_them():
    with pytest.raises(ParseError, match="pidstat -r -u"):
        read("10:00:00 UID PID cswch/s nvcswch/s Command\n10:00:01 0 7 1.00 2.00 cc1\n")


@given(st.integers(0, TEXT.index("Average")))
def test_cut_anywhere(length):
    whole = {timeline.pid: timeline for timeline in read(TEXT).timelines}
    try:
        profile = read(TEXT[:length])
    except ParseError:
        assert length < TEXT.index("python3") + 1
        return
    for timeline in profile.timelines:
        assert (timeline.minor_faults or 0) <= whole[timeline.pid].minor_faults
        for index in range(len(timeline.times)):
            assert timeline.values_at(index).items() <= whole[timeline.pid].values_at(index).items()
    last_line = TEXT[:length].rpartition("\n")[2]
    if last_line and not re.search(r"Command$| p\w*$", last_line):
        assert "cut short" in profile.warnings[-1]


@given(st.lists(st.tuples(st.integers(0, len(TEXT)), st.integers(0, 80), st.data()), max_size=6))
def test_damage_gives_a_profile_or_a_parse_error(edits):
    text = TEXT
    junk = st.text(max_size=3) | st.sampled_from(["\n", "9" * 5000, "٣", "²", "-", " nan ", "PID"])
    for start, length, data in edits:
        text = text[:start] + data.draw(junk) + text[start + length :]
    try:
        timelines = read(text).timelines
    except ParseError:
        return
    assert all(
        list(process.times) == sorted(process.times) and process.times[0] >= 0
        for process in timelines
    )


@pytest.mark.real_tools
def test_real_pidstat_counts_the_faults_of_a_process():
    pages = 20_000
    program = f"""import mmap, sys
memory = mmap.mmap(-1, {pages} * mmap.PAGESIZE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
print(flush=True); input(); memory[::mmap.PAGESIZE] = b"x" * {pages}; sys.stdin.read()"""
    pidstat, pipes = need_tool("pidstat"), {"stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, **pipes) as child:
        child.stdout.readline()
        command = [pidstat, "-r", "-u", "-p", str(child.pid), "1", "3"]
        with subprocess.Popen(command, env=os.environ | {"LC_ALL": "C"}, **pipes) as watcher:
            text = "".join(watcher.stdout.readline() for _ in range(4))  # the first sample
            print(file=child.stdin, flush=True)
            text += watcher.stdout.read()
    (timeline,) = read(text).timelines
    assert (timeline.pid, len(timeline.times)) == (child.pid, 3)
    assert timeline.minor_faults == pytest.approx(pages, rel=0.25)


@pytest.mark.parametrize(
    ("times", "faults"),
    [
        ((60, 120, 180, 265, 300, 360), 600 * 3 + 850 + 3500 + 600),
        ((60, 120, 180, 330, 360, 420), 600 * 3 + 1500 + 3000 + 600),
        ((60, 120, 180, 250, 310, 370), 600 * 3 + 700 + 6000 + 600),
    ],
)
@pytest.mark.parametrize("each_has_heading", [True, False])
def test_late_samples_count_for_their_own_steps(times, faults, each_has_heading):
    top = heading("# Time") if each_has_heading else ""
    lines = (top + row(time, 100 if time == times[4] else 10) for time in times)
    text = BANNER + ("" if each_has_heading else heading(0)) + "".join(lines)
    assert shape(text)[1:] == (faults, "")


@pytest.mark.parametrize(
    ("late", "cut", "faults"), [(15, "", 230), (15, "...\n", 200), (16, "", 200)]
)
def test_a_long_step_counts_unless_rows_may_have_been_cut(late, cut, faults):
    first, rest = ([heading("# Time") + row(time) for time in times]
                   for times in ((4, 8), (late, late + 4, late + 8)))  # fmt: skip
    _, counted, warnings = shape(BANNER + "".join([*first, cut, *rest]))
    assert (counted, "missing" in warnings) == (faults, faults == 200)


def test_a_long_step_under_one_heading():
    assert shape(run(0, 4, 8, 15, 19, 23))[1:] == (230, "")
