"""--during, --thread and --process, on recordings of programs with known phases."""

import pytest

from tests.live.activity.roles import costs, line, recorded
from tests.support import ROOT, ctview, sample

pytestmark = pytest.mark.real_tools


def burst_of(report):
    """The start and the end of the samples that have the burst of faults."""
    loud = [s for s in report["timelines"][0]["samples"] if s["minor_faults_per_s"] > 5000]
    return loud[0]["time"] - loud[0]["interval"], loud[-1]["time"]


def test_each_range_has_its_own_phase():
    run = recorded("phases")
    start, end = burst_of(run.report)
    before, after = run.part("--during", f":{start}"), run.part("--during", f"{end}:")
    for part, ours, other in (before, "first", "second"), (after, "second", "first"):
        functions = costs(part, "functions", "cpu", "total")
        assert part["total"]["cpu"] == pytest.approx(0.5, abs=0.06)
        assert functions[f"{ours}_phase"] > 0.4 and functions.get(f"{other}_phase", 0) < 0.03
    burst = run.part("--during", f"{start}:{end}")
    assert costs(burst, "lines", "minor_faults")[line("burst")] == pytest.approx(16384, rel=0.1)
    assert costs(burst, "mappings", "minor_faults")["anonymous"] == pytest.approx(16384, rel=0.1)
    for view in ("functions", "mappings", "threads"):
        assert sum(costs(burst, view, "minor_faults").values()) == burst["total"]["minor_faults"]
    parts = sum(part["total"]["minor_faults"] for part in (before, burst, after))
    assert parts == pytest.approx(run.report["total"]["minor_faults"], abs=2)


def test_the_whole_range_is_the_whole_profile():
    run = recorded("phases")
    whole = run.part("--during", "0:1000")
    for metric in ("cpu", "minor_faults", "blocked", "resident"):
        expected = {n: v for n, v in costs(run.report, "lines", metric).items() if v > 0.01}
        found = costs(whole, "lines", metric)
        assert {name: found[name] for name in expected} == pytest.approx(
            expected, rel=0.03, abs=0.01
        )


def test_the_last_seconds():
    functions = costs(recorded("phases").part("--during", "-0.3:"), "functions", "cpu", "total")
    assert functions["second_phase"] > 0 and not functions.get("first_phase")


def test_a_thread_by_name_or_id():
    run = recorded("uneven")
    part = run.part("--thread", "worker-0")
    (thread,) = part["views"]["threads"]
    assert part["total"]["cpu"] == thread["self"]["cpu"] == pytest.approx(1.2, abs=0.07)
    assert costs(part, "functions", "cpu", "total")["compute"] == pytest.approx(1.2, abs=0.2)
    assert run.part("--thread", thread["tid"])["total"] == part["total"]
    both = run.part("--thread", "worker-1", "--thread", "worker-2")
    assert both["total"]["cpu"] == pytest.approx(0.6, abs=0.1)


def test_a_process_without_its_children():
    run = recorded("children")
    for name, ours, other in ("helper", "second", "first"), ("roles", "first", "second"):
        functions = costs(run.part("--process", name), "functions", "cpu", "total")
        assert functions[f"{ours}_phase"] > 0.4 and f"{other}_phase" not in functions


def test_exports_and_findings_follow_the_focus():
    file = recorded("children").file
    folded = ctview("export", file, "--to", "folded", "--process", "helper").stdout
    assert "second_phase" in folded and "first_phase" not in folded
    file = recorded("uneven").file
    assert "thread-imbalance" in ctview("explain", file).stdout
    assert "thread-imbalance" not in ctview("explain", file, "--thread", "worker-0").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--thread", "nobody"], "no thread matches nobody; the profile has: roles ("),
        (["--process", "1"], "no process matches 1"),
        (["--during", "500:"], "time range starts at 8:20"),
        (["--during", "3:2"], "END must be after START"),
        (["--during", "3"], "write it as START:END"),
    ],
)
def test_a_choice_of_nothing_is_an_error(options, message):
    done = ctview("report", recorded("phases").file, *options)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.parametrize("path", [ROOT / "tests/model/fixtures/version-1.ctv", sample("pidstat")])
def test_other_profiles_say_that_they_have_no_time_range(path):
    done = ctview("report", path, "--during", "1:2")
    assert done.returncode == 2 and "no time range" in done.stderr
