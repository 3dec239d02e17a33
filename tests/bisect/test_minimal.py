"""The search itself, on made-up verdicts."""

from math import ceil, log2

from hypothesis import given
from hypothesis import strategies as st

from ctview.bisect.search import minimal

FILES = [f"{n:03}" for n in range(100)]


@given(st.sets(st.sampled_from(FILES), min_size=1, max_size=3))
def test_files_that_fail_only_together_are_found_in_logarithmic_steps(together):
    asked = []

    def fails(files, _):
        asked.append(files)
        return together <= set(files)

    assert set(minimal(FILES, fails)) == together
    assert len(asked) <= len(together) * (ceil(log2(len(FILES))) + 1)
    assert set(asked[-1]) == together  # the result itself was tested


def test_a_mix_that_cannot_be_told_is_stepped_around():
    assert minimal(FILES, lambda files, _: None if len(files) == 50 else "070" in files) == ["070"]
    assert minimal(FILES, lambda files, _: None) is None
