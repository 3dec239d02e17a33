"""A log of slices stays bounded, and loses no cost when it merges them."""

import random

import pytest

from ctview.live.counters.thread_roster import Roster
from ctview.model.slice_log import SLICE, LogContext, SliceLog
from ctview.model.slice_sums import joined

DAY = 86_400


@pytest.fixture(scope="module")
def day():
    """A day in which key 0 has the first half, and ever new threads come and go."""
    log, chance = SliceLog(LogContext(known_ids={7}), most_rows=10_000), random.Random(1)
    for step in range(2 * DAY):
        start, key = step / 2, chance.randrange(1, 20) if step >= DAY else 0
        log.add(start, start + SLICE, 7, 7 if step % 2 else 1000 + step, key, 1.0)
    return joined(log.pieces())


def test_memory_is_bounded_and_sums_are_kept(day):
    assert len(day.value) < 10_000 + 2 * 4096
    assert day.value.sum() == 2 * DAY
    assert day.value[day.tid == 7].sum() == day.value[day.key == 0].sum() == DAY


def test_old_costs_stay_near_their_time_and_recent_ones_exactly_there(day):
    first_half = day.value * day.share_within(0, DAY / 2)
    assert first_half[day.key == 0].sum() == pytest.approx(DAY)
    assert first_half[day.key > 0].sum() == 0
    assert (day.value * day.share_within(DAY - 10, DAY)).sum() == pytest.approx(20)


def test_what_stands_at_time_zero_stays_there():
    log = SliceLog(LogContext(known_ids={7}), most_rows=100)
    log.add(0, 0, 7, 7, 0, 500.0)
    for step in range(10_000):
        log.add(step, step + 1, 7, 7, 0, -0.01)
    rows = joined(log.pieces())
    assert (rows.value * rows.share_before(0)).sum() == 500


def test_ended_threads_fold_into_their_process_and_keep_their_costs():
    context = LogContext()
    roster = Roster(context)
    roster.add(7, 0, "others", "server", 0)
    for tid in range(100, 5100):
        record = roster.add(7, tid, "request", "server", tid)
        roster.charge(record, tid, tid + 1, {"cpu": 9.0 if tid == 200 else 1.0})
        roster.end(record, tid + 1)
    records, _ = roster.frozen(6000)
    assert len(records) < 510 > len(context.known_ids)
    assert sum(record.total["cpu"] for record in records) == 5008
    assert 200 in {record.thread.tid for record in records}


def test_thinned_samples_stay_bounded_and_keep_their_shares():
    log, chance = (
        SliceLog(LogContext(known_ids=set(range(50))), 20_000, are_samples=True),
        random.Random(1),
    )
    for step in range(400_000):
        start, is_burst = step / 100, 100_000 <= step < 200_000
        key = 0 if is_burst and step % 2 else chance.randrange(1, 2000)
        log.add(start, start + SLICE, 1, chance.randrange(1, 50), key, 1.0)
    rows = joined(log.pieces())
    assert len(rows.value) < 20_000 + 2 * 4096 and len(set(rows.key)) == 2000
    in_burst = rows.value * rows.share_within(1000, 2000)
    assert in_burst.sum() == pytest.approx(100_000, rel=0.1)
    assert in_burst[rows.key == 0].sum() / in_burst.sum() == pytest.approx(0.5, abs=0.05)
