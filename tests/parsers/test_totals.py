"""The totals of a run, from `perf stat` and GNU time."""

import os
import re
import subprocess

import pytest

from ctview.analysis.findings import findings
from ctview.load.detect import read
from ctview.load.files import load
from ctview.load.options import LoadOptions
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from tests.forked import ctview, ctview_json
from tests.support import need_tool, sample


def parsed(text):
    (profile,) = read(Input.of(text.encode()))
    return profile


def stat(*rows, subject="'./mill'", elapsed="2.000000000 seconds time elapsed"):
    return "\n".join([f" Performance counter stats for {subject}:", "", *rows, "", elapsed, ""])


def timed(wall=2.0, user=1.5, system=0.25, peak=4000, major=0, minor=900):
    percent = int(100 * (user + system) / wall)
    return (
        f"{user:.2f}user {system:.2f}system 0:{wall:05.2f}elapsed {percent}%CPU "
        f"(0avgtext+0avgdata {peak}maxresident)k\n"
        f"8inputs+2outputs ({major}major+{minor}minor)pagefaults 0swaps\n"
    )


@pytest.mark.parametrize(
    ("clock", "faults"),
    [
        ("1,234.50 msec task-clock:u", "1,234,567"),
        ("1.234,50 msec task-clock", "1.234.567"),
        ("1\u202f234,50 msec task-clock", "1\u202f234\u202f567"),
        ("1’234.50 msec task-clock", "1’234’567"),
        ("1234.50 msec task-clock", "12,34,567"),
        ("1234.500000      task-clock (msec)", "123,4567"),
        ("1234,500000 task-clock", "1234567"),
        ("1,234,500,000      task-clock", "1,234,567"),
    ],
)
def test_each_locale_and_release_gives_the_same_totals(clock, faults):
    text = stat(f"  {clock}   #  0.617 CPUs utilized", f"  {faults}      page-faults")
    assert parsed(text).total == {"wall": 2, "cpu": 1.2345, "page-faults": 1234567}


@pytest.mark.parametrize(
    "text",
    [
        "12.50,msec,task-clock,12500000,100.00,0.9,CPUs utilized\n70,,faults,12500000,100.00,,\n",
        "12,50,msec,task-clock,12500000,100,00,0,CPUs utilized\n70,,faults,12500000,100,00,,\n",
        '"12.50","msec","task-clock","12500000","100.00",""\n70, , faults, 12500000, 100.00, ,\n',
        "12,50;msec;task-clock;1,20%;12500000;100,00;;\n70;;faults;0,50%;12500000;100,00;;\n",
        '{"counter-value" : "12,500000", "unit" : "msec", "event" : "task-clock", '
        '"pcnt-running" : 100,00}\n'
        '{"counter-value" : "70,000000", "unit" : "", "event" : "faults", '
        '"pcnt-running" : 100,00}\n',
    ],
)
def test_the_forms_for_programs(text):
    assert parsed(text).total == {"cpu": 0.0125, "page-faults": 70}


@pytest.mark.parametrize("line", ["1.5,msec,task-clock,15,n/a,,\n", "1.5,msec,task-cl"])
def test_a_damaged_line_is_left_out_with_a_warning(line):
    profile = parsed("70,,faults,15,100.00,,\n" + line)
    assert profile.total == {"page-faults": 70}
    assert profile.warnings == ["input:2: this line is malformed or cut short, and is left out"]


def test_rows_with_no_heading():
    text = "Mine:\n    1,500      cycles:u\n      900      instructions:u\n"
    assert parsed(text).total == {"cycles": 1500, "instructions": 900}


def test_an_event_that_was_not_counted_is_not_zero():
    profile = parsed(stat("<not supported>      cycles", "<not counted>      branches  (0.00%)"))
    assert profile.total == {"wall": 2}
    assert profile.warnings == ["Note: perf could not count cycles, branches"]


def test_a_multiplexed_count_is_marked_and_counted_once():
    text = stat("9,000      cycles:u   (50.00%)", "9,100      cycles:u   (50.00%)")
    assert parsed(text).total["cycles"] == 9000
    assert "cycles (est., user mode)" in ctview("report", "-", stdin=text.encode()).stdout


def test_kernel_and_user_counts_stay_apart():
    text = stat("7      cycles:u", "3      cycles:k", "10      cycles", "2      faults:k")
    assert parsed(text).total == {
        "wall": 2,
        "cycles": 10,
        "cycles:u": 7,
        "cycles:k": 3,
        "faults:k": 2,
    }


@pytest.mark.parametrize(
    ("subject", "atom", "core", "expected"),
    [
        ("'./mill'", "(10.00%)", "(90.00%)", {"cycles": 1900}),
        ("'./mill'", "(5.00%)", "(45.00%)", {"cycles": 1900}),
        ("'system wide'", "", "", {"cycles": 3000}),
        ("'system wide'", "(50.00%)", "(50.00%)", {"cycles": 3000}),
        ("'./mill'", "", "", {"cpu_atom/cycles/": 1000, "cpu_core/cycles/": 2000}),
    ],
)
def test_kinds_of_core_are_weighted_by_their_time(subject, atom, core, expected):
    rows = f"1,000      cpu_atom/cycles/  {atom}", f"2,000      cpu_core/cycles/  {core}"
    topdown = "   TopdownL1 (cpu_core)   #   17.5 %  tma_retiring"
    assert parsed(stat(*rows, topdown, subject=subject)).total == {"wall": 2, **expected}


def test_the_clock_of_whole_cpus_is_not_cpu_time():
    rows = [f"S0-D0-C{core}   2   4,000.00 msec task-clock" for core in range(2)]
    rows += [f"S0-D0-C{core}   2   900,000      page-faults" for core in range(2)]
    profile = parsed(stat(*rows, subject="'system wide'"))
    assert profile.total == {"wall": 2, "task-clock": 8, "page-faults": 1_800_000}
    assert not findings(profile)


def test_intervals_are_added_up_and_their_summary_is_no_second_run():
    heading = "#           time             counts unit events\n"
    rows = [f"     {second}.000000000      1,000      page-faults\n" for second in (1, 2, 3, 4)]
    text = heading + rows[0] + "progress\n" + heading + "".join(rows[1:])
    ending = "4.0 seconds time elapsed\n0.000000000 seconds user\n0.000000000 seconds sys"
    for whole in (text, text + stat("4,000      page-faults", elapsed=ending)):
        profile = parsed(whole)
        assert (profile.total, profile.warnings) == ({"wall": 4, "page-faults": 4000}, [])
    assert parsed(heading + "".join(rows[1:])).total == {"wall": 3, "page-faults": 3000}


@pytest.mark.parametrize(
    "text", ["It takes\n20 cycles\nor\n3 instructions\n", "a,100.00,b\n", "9 seconds time elapsed?"]
)
def test_prose_is_not_a_run(text):
    with pytest.raises(ParseError, match="not a report"):
        parsed(text)


def test_the_default_form_of_time():
    assert parsed("no newline: " + timed()).total == {
        "wall": 2,
        "cpu": 1.75,
        "user": 1.5,
        "system": 0.25,
        "peak_memory": 4000 * 1024,
        "minor_faults": 900,
        "major_faults": 0,
        "bytes_read": 4096,
        "bytes_written": 1024,
    }
    hours = parsed(timed(peak=0).replace("0:02.00", "1:02:03").replace(" (0avg", "\n(0avg")).total
    assert (hours["wall"], hours["minor_faults"], "peak_memory" in hours) == (3723, 900, False)


@pytest.mark.real_tools
@pytest.mark.parametrize("options", [[], ["-v"]])
@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill -9 $$", -9)])
def test_a_failure_that_the_real_time_reports(options, script, status):
    command = [need_tool("time"), *options, "sh", "-c", f"sleep 0.1; {script}"]
    profile = parsed(subprocess.run(command, capture_output=True, text=True).stderr)
    assert profile.exit_status == status
    assert profile.total["wall"] >= 0.1 and profile.total["minor_faults"] > 0


@pytest.mark.real_tools
@pytest.mark.parametrize("form", [[], ["-x,"], ["-j"]])
@pytest.mark.parametrize("options", [[], ["-r2"], ["-I50"]])
def test_the_real_perf_stat(form, options):
    command = [need_tool("perf"), "stat", *form, *options, "-e", "task-clock,minor-faults"]
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(
        [*command, "sleep", "0.12"], capture_output=True, text=True, env=environment
    )
    counts = re.findall(r'(\d+)(?:\.0+", "unit" : "", "event" : "|,,| +)minor-faults', done.stderr)
    total = parsed(done.stderr).total
    assert total["minor_faults"] == sum(map(int, counts)) > 0
    assert 0 < total["cpu"] < 0.12


@pytest.mark.parametrize("name", ["gcc", "gprof", "pidstat"])
def test_totals_change_nothing_of_another_report(tmp_path, name):
    log, apart = tmp_path / "log.txt", tmp_path / "time.txt"
    log.write_text(sample(name).read_text())
    alone = ctview_json("report", log, "--json")
    apart.write_text(timed())
    assert load([str(tmp_path)]).total == load([str(log)]).total
    both = load([str(log), str(apart)])
    assert both.total == load([str(log)]).total and "cannot be added" in both.warnings[-1]
    log.write_text(timed() + sample(name).read_text() + stat("5      page-faults"))
    assert ctview_json("report", log, "--json") == alone
    assert load([str(log)], LoadOptions(format="gnu-time")).total["wall"] == 2


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({}, []),
        ({"minor": 200_000, "system": 0.5}, ["fault-churn"]),
        ({"minor": 200_000, "system": 0.5, "peak": 800_000}, ["fault-count"]),
        ({"minor": 200_000, "system": 0.02}, []),  # the kernel's time shows that they were cheap
        ({"major": 5000}, ["fault-disk"]),
        ({"major": 60}, []),
    ],
)
def test_findings_claim_only_what_the_totals_support(figures, expected):
    found = findings(parsed(timed(**figures)))
    assert [finding.id for finding in found] == expected
    assert all(finding.stake <= 0.5 for finding in found)


def diff_of(tmp_path, old, new, *options):
    (tmp_path / "old.txt").write_text(old)
    (tmp_path / "new.txt").write_text(new)
    return ctview_json("diff", tmp_path / "old.txt", tmp_path / "new.txt", "--json", *options)


def runs(*seconds):
    return "".join(timed(wall=wall) for wall in seconds)


def test_one_pair_has_a_change_for_each_total_and_no_verdict(tmp_path):
    document = diff_of(tmp_path, timed(), timed(wall=3, minor=1000))
    changes = {row["name"]: row["change"] for row in document["views"]["totals"] if row["change"]}
    assert (changes, document["verdict"]) == ({"wall": 1, "minor faults": 100}, None)


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ((2.0, 2.1, 1.9), (3.0, 3.1, 2.9), "slower"),
        ((2.0, 2.01, 2.02), (2.02, 2.0, 2.01), "same"),
        ((2.0, 3.0, 1.0), (3.0, 2.0, 2.5), "unknown"),
        ((0.05, 0.05, 0.05), (0.06, 0.06, 0.06), "unknown"),  # one tick of the timer
    ],
)
def test_the_verdict_uses_every_run_of_each_file(tmp_path, old, new, outcome):
    document = diff_of(tmp_path, runs(*old), runs(*new))
    assert document["verdict"]["outcome"] == outcome
    assert document["totals"] == pytest.approx([sum(old) / 3, sum(new) / 3])
    assert document["total_within_noise"] == (outcome != "slower")
    assert not document["warnings"]


@pytest.mark.parametrize(("error", "outcome"), [(0.5, "slower"), (12, "unknown")])
def test_the_verdict_uses_the_spread_that_perf_prints(tmp_path, error, outcome):
    def repeated(wall):
        elapsed = f"{wall} +- {wall * error / 100:.3f} seconds time elapsed  ( +- {error:5.2f}% )"
        return stat(subject="'./mill' (5 runs)", elapsed=elapsed)

    verdict = diff_of(tmp_path, repeated(2.0), repeated(2.4))["verdict"]
    assert (verdict["outcome"], verdict["change"]) == (outcome, 0.2)
    assert verdict["basis"][0] == "This compares 5 old runs with 5 new runs."


def test_runs_of_different_commands_are_not_averaged(tmp_path):
    post = stat() + stat(subject="'./kiln'", elapsed="6.0 seconds time elapsed")
    document = diff_of(tmp_path, post, stat())
    assert document["totals"] == [2, 2] and "only the first" in document["warnings"][0]
    assert ctview_json("diff", tmp_path / "old.txt", "--json")["totals"] == [2, 6]


def test_a_failed_run_has_no_verdict(tmp_path):
    failed = runs(2, 2) + "Command exited with non-zero status 1\n" + runs(0.1)
    assert diff_of(tmp_path, runs(2, 2, 2), failed)["verdict"]["change"] is None


def test_counts_with_and_without_the_kernel_are_not_compared_in_silence(tmp_path):
    document = diff_of(tmp_path, stat("9      cycles"), stat("5      cycles:u"))
    assert [finding["id"] for finding in document["findings"]] == ["different-counters"]


def test_folders_with_different_numbers_of_runs_are_not_compared_in_silence(tmp_path):
    for name in ("old/1.txt", "old/2.txt", "new/1.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(timed())
    document = ctview_json("diff", tmp_path / "old", tmp_path / "new", "--json")
    assert "different-runs" in [finding["id"] for finding in document["findings"]]


def test_the_summary_does_not_rank_totals():
    document = ctview_json("report", "-", "--json", "--view", "summary", stdin=timed().encode())
    assert document["summary"]["lines"] == ["In 2.00 s it used 1.75 s of CPU time."]
    assert not document["summary"]["parts"]


@pytest.mark.parametrize("output", ["42", "pi is 3.14", "100", "9" * 40, "1,000"])
@pytest.mark.parametrize("user", [0.01, 12.5, 100.0])
def test_digits_of_the_programs_output_are_no_user_time(output, user):
    profile = parsed(output + timed(wall=30, user=user))
    assert (profile.total["user"], profile.warnings) == (user, [])


@pytest.mark.real_tools
def test_real_output_with_no_final_newline():
    need_tool("time")
    done = subprocess.run(
        ["time", "printf", "42"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True
    )
    assert done.stdout.startswith(b"420.")
    assert parsed(done.stdout.decode()).total["user"] < 1


@pytest.mark.parametrize(
    ("line", "user", "doubt"),
    [
        ("420.00user 0.00system 0:00.00elapsed ?%CPU", 0, ""),
        ("15.00user 0.00system 1:00:00elapsed 0%CPU", 15, "may also be 5.00 s"),
        ("15.00user 0.00system 0:09.00elapsed 99%CPU", 15, "does not fit"),
    ],
)
def test_a_user_time_that_stays_in_doubt_is_named(line, user, doubt):
    profile = parsed(f"{line}\n")
    assert profile.total["user"] == user
    assert [doubt in warning for warning in profile.warnings] == ([True] if doubt else [])


@pytest.mark.parametrize("output", ["", "42", "done", "sum 3.5"])
def test_the_programs_output_is_no_part_of_a_separated_clock(output):
    text = f"{output}328.21,msec,task-clock,328208066,100.00,,\n55,,faults,328208066,100.00,,\n"
    assert parsed(text).total == {"cpu": 0.32821, "page-faults": 55}


@pytest.mark.parametrize(
    ("interval", "counter"),
    [
        (
            '"interval" : {}, ',
            '{{{}"counter-value" : "{}.000000", "event" : "faults", "pcnt-running" : 100.00}}\n',
        ),
        ("{},", "{}{},,faults,1000,100.00,,\n"),
    ],
)
def test_a_summary_with_no_elapsed_time_has_that_of_its_intervals(interval, counter):
    steps = [counter.format(interval.format(end), 5) for end in ("0.200000000", "0.350000000")]
    assert parsed("".join(steps) + counter.format("", 10)).total == {
        "wall": 0.35,
        "page-faults": 10,
    }


def walls_compared(text):
    document = ctview_json("diff", "-", "--json", "--metric", "wall", stdin=text.encode())
    return dict(zip(document["inputs"], document["totals"], strict=True))


def counted(wall):
    return stat("5      page-faults", elapsed=f"{wall:.9f} seconds time elapsed")


@pytest.mark.parametrize("run", [timed, counted])
@pytest.mark.parametrize(
    "post",
    [
        "Before:\n{0}{1}\nAfter:\n{2}{3}",
        "## After\n{2}{3}\n## Before\n{0}{1}",
        "old\n{0}new\n{2}old\n{1}new\n{3}",
        "Before:\nnew file\n{0}new file\n{1}\nAfter:\nnew file\n{2}new file\n{3}",
    ],
)
def test_the_runs_under_a_heading_are_one_side(post, run):
    text = post.format(*map(run, (8, 10, 4, 2)))
    assert walls_compared(text) == {"- (before)": 9, "- (after)": 3}


def test_a_file_with_both_sides_has_no_mean_of_them(tmp_path):
    document = diff_of(tmp_path, f"Before:\n{timed(8)}After:\n{timed(2)}", timed(4))
    assert document["totals"] == [8, 4]


def test_runs_with_equal_times_are_still_runs():
    twin = timed().replace("87%CPU", "88%CPU")
    assert list(walls_compared(timed() + timed(3) + twin).values()) == [2, 3, 2]
    assert list(walls_compared(f"Before:\n{timed()}After:\n{timed()}").values()) == [2, 2]
    assert list(walls_compared(timed() + timed(3) + timed()).values()) == [2, 3]
