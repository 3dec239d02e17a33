"""How a thread's CPU time is divided among its pauses."""

import pytest

from ctview.live.pause.ptrace import ThreadMode
from ctview.live.pause.weights import Usage, Weights

LOOP, CALL = ((None, 1),), ((None, 2),)


def test_samples_share_the_time_equally_and_a_call_keeps_the_time_to_finish_it():
    weights = Weights()
    weights.add("thread", LOOP, ThreadMode.USER_CODE, Usage(0.001, 0, 0))
    weights.add("thread", CALL, ThreadMode.SYSTEM_CALL, Usage(0.007, 0.02, 0.024))
    expected = {(LOOP, ThreadMode.USER_CODE): 0.004, (CALL, ThreadMode.SYSTEM_CALL): 0.024}
    assert weights.take() == (pytest.approx(expected), 0)
    assert weights.take() == ({}, 0)


def test_a_thread_that_is_sampled_less_often_keeps_its_time():
    weights = Weights()
    for _ in range(100):
        weights.add("often", LOOP, ThreadMode.USER_CODE, Usage(0.01, 0, 0))
    weights.add("seldom", CALL, ThreadMode.USER_CODE, Usage(1, 0, 0))
    assert list(weights.take()[0].values()) == pytest.approx([1, 1])


def test_samples_that_miss_the_kernel_get_only_the_user_time():
    weights = Weights()
    for _ in range(100):
        for _ in range(9):
            weights.add("thread", LOOP, ThreadMode.USER_CODE, Usage(0.001, 0, 0.0006))
        weights.add("thread", CALL, ThreadMode.SYSTEM_CALL, Usage(0.001, 0, 0.0006))
    assert weights.take() == (
        pytest.approx({(LOOP, ThreadMode.USER_CODE): 0.4}),
        pytest.approx(0.6),
    )


def test_calls_get_no_time_if_threads_switch_every_few_microseconds():
    weights = Weights()
    for _ in range(100):
        weights.add("thread", CALL, ThreadMode.SYSTEM_CALL, Usage(0.01, 0, 0.01, switches=1000))
    assert weights.take() == ({}, pytest.approx(1))
