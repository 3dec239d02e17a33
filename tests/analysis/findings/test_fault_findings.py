import time

import pytest

from ctview.analysis.findings import findings
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.model.timeline import (
    ANON_SUM,
    CPU,
    FILE_SUM,
    INTERVAL,
    MAJOR_RATE,
    MINOR_RATE,
    RSS,
    RSS_ANON,
    RSS_FILE,
    SWAP,
    Timeline,
)
from ctview.record.attach import attach
from tests.analysis.fault_recordings.make import FOLDER, KINDS, WATCHES, running_workloads
from tests.support import WORKLOADS, corpus_file, ctview_json, sample, unavailable

MIB = 1 << 20
# Bursts show only between quiet samples, which a starved sampler does not get.
STEADY = [kind for kind in KINDS if kind != "bursts"]
WITH_LINES = ["growth", "churn", "cached"]


def ids(profile):
    return [finding.id for finding in findings(profile)]


def about_faults(profile):
    """Leaves out `largest-cost`, which a program gets once it has been watched for long."""
    return [finding for finding in findings(profile) if finding.id != "largest-cost"]


@pytest.mark.parametrize("watch", WATCHES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_fault_gets_its_finding(kind, watch):
    """The recordings are stored, because a starved program faults in another pattern."""
    assert ids(load([str(FOLDER / f"{kind}-{watch}.ctv")])) == KINDS[kind]


def test_a_mapped_file_that_dips_and_recovers_is_no_leak():
    """The first sample of this `cached` run fell between two mappings. make.py does not make it."""
    assert ids(load([str(FOLDER / "file-rss-dips.ctv")])) == ["fault-file"]


@pytest.fixture
def watched(sampled_once, tmp_path_factory):
    return sampled_once(watch_until_recognized, tmp_path_factory.getbasetemp())


def watch_until_recognized(folder):
    """Watches the kinds together, each until it has its finding. Load only makes that slower."""
    with running_workloads(folder) as processes:
        feeds = {
            kind: attach(processes[kind].pid, 0.5, sample_lines=kind in WITH_LINES)
            for kind in STEADY
        }
        profiles, pending, deadline = {}, set(STEADY), time.monotonic() + 45
        time.sleep(2)
        while pending and time.monotonic() < deadline:
            time.sleep(0.5)
            for kind in sorted(pending):
                profile = profiles[kind] = feeds[kind].snapshot()
                seen = [finding.id for finding in about_faults(profile)]
                if seen == KINDS[kind] or (kind == "cold" and is_not_on_disk(profile)):
                    pending.remove(kind)
        return profiles


def is_not_on_disk(profile):
    return profile.total.get("minor_faults", 0) > 300 and not profile.total.get("major_faults")


@pytest.mark.real_tools
@pytest.mark.parametrize("kind", STEADY)
def test_a_running_program_gets_its_finding(watched, kind):
    if kind == "cold" and is_not_on_disk(watched[kind]):
        unavailable("/var/tmp is not on a disk")
    assert [finding.id for finding in about_faults(watched[kind])] == KINDS[kind]


@pytest.mark.real_tools
@pytest.mark.parametrize("kind", WITH_LINES)
def test_a_finding_leads_to_the_faulting_line(watched, kind):
    profile = watched[kind]
    if "lines" not in profile.views:
        unavailable(f"no perf events: {profile.warnings}")
    (finding,) = about_faults(profile)
    (entry,) = finding.entries
    source = (WORKLOADS / "faults.c").read_text().splitlines()
    assert finding.view == "lines" and profile.entries.name[entry] in finding.evidence
    assert f"TOUCH touch_{kind}" in source[profile.entries.line[entry] - 1]


@pytest.mark.parametrize("kind", WITH_LINES)
def test_samples_leave_no_doubt_about_the_cause(kind):
    (finding,) = findings(load([str(FOLDER / f"{kind}-sampled.ctv")]))
    assert finding.view == "lines" and "shows which" not in finding.evidence + finding.advice


def test_pidstat_reports():
    churn, growth = ctview_json("report", sample("pidstat"), "--json")["findings"]
    assert (churn["id"], growth["id"]) == ("fault-churn", "fault-growth")
    assert "between 20 s and 35 s" in churn["evidence"] and "cached file" in churn["evidence"]
    assert "rose by 220 MiB" in growth["evidence"]


def test_a_pasted_question_about_bursts():
    pasted = corpus_file("pidstat/public/pasted-r-12h.txt")
    (finding,) = ctview_json("report", pasted, "--json")["findings"]
    assert finding["id"] == "fault-bursts" and "3 bursts of about 34" in finding["evidence"]
    assert "NUMA" in finding["advice"] and "allocator" in finding["advice"]


def timeline(minor, mib, major=None, **others):
    """One sample a second."""
    line = Timeline(7, "a.out", sum(minor), sum(major or [0]))
    for second, (faults, size) in enumerate(zip(minor, mib, strict=True)):
        values = {MINOR_RATE: faults, RSS: size * MIB, MAJOR_RATE: major[second] if major else 0}
        line.append(second + 1, values | {name: column[second] for name, column in others.items()})
    return line


@pytest.mark.parametrize(
    ("minor", "mib", "expected"),
    [
        ([0] * 9, [5] * 9, []),
        ([0, 25600, 25600, 0, 0], [1, 101, 201, 201, 201], []),  # one allocation, on a boundary
        ([9000, 5120, 5120, 5120] + [0] * 9, [30, 50, 70] + [90] * 10, []),  # start-up
        ([0, 0, 0, 50_000, 0, 0], [5] * 6, []),  # a one-off
        ([20, 31, 12, 25, 40, 18, 22, 9], [5] * 8, []),  # a trickle
        ([0, 300, 0, 0, 20, 0, 0, 1500, 0, 0], [5] * 10, []),  # nothing regular
        ([64] * 200, [10 + second / 4 for second in range(200)], ["fault-growth"]),  # a slow leak
        ([5120] * 9 + [0], [*range(20, 200, 20), 1], ["fault-growth"]),  # all freed at the end
        ([25600, 25600, 0] * 5, [101, 201, 1] * 5, ["fault-churn"]),  # a sawtooth
    ],
)
def test_patterns_of_rss_and_faults(minor, mib, expected):
    assert ids(Profile(timelines=[timeline(minor, mib)])) == expected


def test_major_faults_from_a_file_or_from_swap():
    def finding(**swap):
        (found,) = findings(Profile(timelines=[timeline([0] * 4, [9] * 4, [300] * 4, **swap)]))
        return found.id, "or from swap" in found.evidence

    assert finding() == ("fault-disk", True)
    assert finding(**{SWAP: [0] * 4}) == ("fault-disk", False)
    assert finding(**{SWAP: [9e8, 8e8, 9e8, 7e8]}) == ("fault-swap", True)


def test_one_pass_through_a_cached_file_is_not_growth():
    mib = [100, 200, 300, 400]
    others = {ANON_SUM: [0] * 4, RSS_ANON: [MIB] * 4, FILE_SUM: [size * MIB for size in mib]}
    assert ids(Profile(timelines=[timeline([1600] * 4, mib, **others)])) == ["fault-file"]


def test_a_sample_between_two_mappings_of_a_file():
    files = [17 * MIB, 2 * MIB, 17 * MIB]
    others = {ANON_SUM: [0] * 3, RSS_ANON: [MIB] * 3, RSS_FILE: files, FILE_SUM: [0, -15 * MIB, 0]}
    assert ids(Profile(timelines=[timeline([5000] * 3, [18, 3, 18], **others)])) == ["fault-file"]


def test_a_late_sample_does_not_hide_bursts():
    line = timeline([34, 0, 0, 34], [9] * 4, **{INTERVAL: [1.2, 0.8, 1, 1]})
    assert ids(Profile(timelines=[line])) == ["fault-bursts"]


def test_the_compilers_of_a_build_are_not_said_to_leak():
    jobs = [timeline([5120] * 9, range(20, 200, 20)) for _ in range(3)]
    assert ids(Profile(timelines=jobs)) == ["fault-growth"]
    for job in jobs:
        job.parent, job.ended = 1, True
    assert ids(Profile(timelines=jobs)) == []


@pytest.mark.parametrize(("total", "expected"), [(20_000, "fault-file"), (90_000, "fault-churn")])
def test_a_mapping_decides_only_if_its_faults_must_be_the_findings(total, expected):
    builder = ProfileBuilder("live")
    unit = builder.add_unit("a.out", {"minor_faults": total})
    mapping = builder.entry("mappings", "/data/index")
    builder.add(mapping, unit, own={"minor_faults": total - 19_000 if total > 20_000 else total})
    builder.add_timeline(timeline([5000] * 4, [9] * 4))
    (finding,) = findings(builder.build())
    assert (finding.id, finding.view, finding.entries) == (expected, "mappings", (mapping,))


def test_faults_that_are_a_sliver_of_the_run_get_no_finding():
    def leak(percent):
        busy = {CPU: [percent] * 20}
        return Profile(timelines=[timeline([2560] * 20, range(10, 210, 10), **busy)])

    assert (ids(leak(20)), ids(leak(40))) == (["fault-growth"], [])  # 4.4% and 2.2%


def test_faults_cost_no_more_than_the_cpu_time_that_was_measured():
    line = timeline([500_000] * 10, [5] * 10, **{CPU: [90] * 10})
    (finding,) = findings(Profile(timelines=[line]))
    assert 8 < finding.stake <= 9 and "at most" in finding.evidence
