"""The table of processes."""

from math import nan

import pytest

from ctview.analysis.tables.processes import ProcessRow, process_sheet
from ctview.model.timeline import INTERVAL, RSS, Timeline


@pytest.mark.parametrize(("last_sample", "is_lower_bound"), [(0.1, True), (0.8, False)])
def test_a_peak_from_early_samples_alone_is_a_lower_bound(last_sample, is_lower_bound):
    timeline = Timeline(7, "short", ended=True)
    timeline.append(last_sample, {RSS: 4096, INTERVAL: last_sample})
    timeline.append(0.9, {RSS: nan, INTERVAL: 0.9 - last_sample})
    (peak,) = process_sheet({(7, 1): ProcessRow("short", timeline)}).columns
    assert peak.label == "peak RSS" and (0 in peak.partial) == is_lower_bound
