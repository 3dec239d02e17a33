import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ctview.analysis.findings import faults_advice as advice
from ctview.analysis.findings import findings
from ctview.live.perf.file_access import FileAccesses
from ctview.live.perf.maps import Mapping
from ctview.live.procfs import PAGE
from ctview.model.faults import AccessOrder, decode_access
from ctview.model.profile import Profile
from ctview.model.timeline import CALL_BYTES_SUM, CALLS_SUM, READ_SUM
from tests.analysis.findings.test_fault_findings import MIB, timeline
from tests.live.watched import compiled
from tests.support import WORKLOADS, ctview_json, unavailable


@pytest.fixture(scope="module")
def cold():
    """The program, and a file on a disk for it to read."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        data = Path(folder, "data")
        with data.open("wb") as stream:
            for _ in range(256):
                stream.write(b"x" * MIB)
            os.fsync(stream.fileno())
        yield compiled(WORKLOADS / "major_faults.c", Path(folder)), data


def recorded(cold, tmp_path, *arguments):
    saved = tmp_path / "cold.ctv"
    record = ["record", "--no-pause", "-o", saved, "--", *cold, *arguments]
    subprocess.run([sys.executable, "-m", "ctview", *record], check=True, capture_output=True)
    report = ctview_json("report", saved, "--json")
    if report["total"]["major_faults"] < 50 or "mappings" not in report["views"]:
        unavailable("needs perf events, and /var/tmp on a disk")
    (finding,) = [found for found in report["findings"] if found["id"] == "fault-disk"]
    return finding


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("scan 8000 no-read-ahead", advice.DISK_PAGE_BY_PAGE),
        ("random 12000 no-read-ahead", advice.DISK_DENSE),
        ("again 600 no-read-ahead", advice.DISK_REPEATED),
        ("random 1500 no-read-ahead,read", advice.DISK_SCATTERED),
    ],
    ids=["scan", "dense", "again", "read calls"],
)
def test_the_advice_fits_the_access(cold, tmp_path, arguments, expected):
    finding = recorded(cold, tmp_path, *arguments.split())
    assert finding["advice"] == expected.why
    assert finding["action"].startswith(expected.action.removesuffix("{place}"))
    assert "the kernel reads ahead" not in finding["evidence"]


@pytest.mark.real_tools
def test_two_bursts_of_sparse_reads(cold, tmp_path):
    finding = recorded(cold, tmp_path, "random", "1000", "no-read-ahead,twice")
    assert "in 2 bursts" in finding["title"] and finding["advice"] == advice.DISK_SPARSE.why


def only_finding(major, **series):
    line = timeline([0] * len(major), [9] * len(major), major, **series)
    (finding,) = findings(Profile(timelines=[line]))
    return finding


def test_bursts_keep_their_own_times_and_rates():
    finding = only_finding([0, 4000, 4000, 6, 7, 6, 1000, 0])
    assert "8,000 from 1 s to 3 s (4,000/s) and 1,000 from 6 s to 7 s (1,000/s)" in finding.evidence
    assert "2 bursts: up to 4,000" in finding.title
    assert "1,800 in 2 other bursts" in only_finding([900, 0] * 6).evidence


def test_one_second_is_enough_but_a_cold_start_is_not():
    assert only_finding([3000]).id == "fault-disk"
    assert not findings(Profile(timelines=[timeline([0] * 9, [9] * 9, [200] + [0] * 8)]))


@pytest.mark.parametrize(
    ("by_calls", "expected"),
    [
        ({CALL_BYTES_SUM: [0], CALLS_SUM: [3]}, "128 KiB for each major fault, so the kernel"),
        ({CALL_BYTES_SUM: [120 * MIB], CALLS_SUM: [120]}, "at most 128 KiB"),
        ({CALL_BYTES_SUM: [8000], CALLS_SUM: [8000]}, "at most 128 KiB"),
        ({}, "at most 128 KiB"),  # an older saved file
    ],
)
def test_bytes_of_read_calls_are_not_taken_for_read_ahead(by_calls, expected):
    assert expected in only_finding([1024], **{READ_SUM: [128 * MIB]}, **by_calls).evidence


def order_of(pages, threads=1, weight=1):
    accesses, mapping = FileAccesses(), Mapping(0, 1 << 50, 0, 1, "/data", False, 0)
    for number, page in enumerate(pages):
        for tid in range(threads):
            accesses.add(mapping, tid, page * PAGE, number * 100_000, weight)
    access = decode_access(accesses.fact(), "/data")
    return access and access.order


def test_orders_of_access():
    def sample(count):
        return random.Random(1).sample(range(400_000), count)

    assert order_of(range(20)) is None
    assert order_of(range(9000, 0, -1)) is AccessOrder.PAGE_BY_PAGE
    assert order_of(range(9000), threads=4) is AccessOrder.PAGE_BY_PAGE  # these are no repeats
    assert order_of(range(0, 90_000, 10), weight=10) is AccessOrder.PAGE_BY_PAGE
    assert order_of(range(0, 90_000, 64)) is AccessOrder.IN_ORDER
    assert order_of(sample(8000)) is AccessOrder.SCATTERED
    assert order_of(sample(60_000)) is order_of(sample(6000), weight=10) is AccessOrder.DENSE
    assert order_of(sample(8000) * 3) is AccessOrder.REPEATED


@pytest.mark.parametrize("fact", ["", "7", '{"/a": 1}', '{"/a": ["dense", NaN, 1e999]}'])
def test_a_damaged_fact_is_no_pattern(fact):
    assert decode_access(fact, "/a") is None
