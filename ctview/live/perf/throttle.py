"""Keeps the cost of decoding samples to a small share of one core."""

import time

_SHARE = 0.05  # of a core
_SAVINGS = 0.25  # CPU seconds that a burst may use
_NEVER_THINNED = 1000  # the first samples, or a short run would rest on one or two
_LOW_FAULT_RATE, _LOW_RATE_SECONDS = 3000, 1.0  # faults per second, and for how long


class Throttle:
    def __init__(self) -> None:
        self._credit = _SAVINGS
        self._last = self._since = time.monotonic()
        self._faults = 0.0
        self._arrived = 0

    def share_to_keep(self, arrived: int) -> float:
        """Returns the fraction of the newly arrived samples to decode.

        The fraction halves for every 20 ms by which decoding has exceeded its CPU budget.
        """
        self._arrived += arrived
        return 1.0 if self._arrived <= _NEVER_THINNED else 2 ** min(0.0, self._credit / 0.02)

    def affords_every_fault(self, complete: bool, spent: float, faults: float) -> bool:
        """Returns whether the CPU budget allows ctview to decode every page fault from now on.

        The arguments describe the last batch of samples. `complete` says that the batch included
        every fault. `spent` is the CPU seconds that decoding took. `faults` is the batch's number
        of faults.
        """
        now = time.monotonic()
        self._credit = min(_SAVINGS, max(-0.08, self._credit + (now - self._last) * _SHARE - spent))
        self._last = now
        self._faults += faults
        if complete:
            self._since, self._faults = now, 0
            return self._credit > _SAVINGS / 4
        if now - self._since < _LOW_RATE_SECONDS:
            return False
        rate = self._faults / (now - self._since)
        self._since, self._faults = now, 0
        return rate < _LOW_FAULT_RATE and self._credit > _SAVINGS / 2
