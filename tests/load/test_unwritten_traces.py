import json

import pytest

from ctview.load.files import load

EVENT = {"pid": 1, "tid": 1, "ph": "X", "ts": 0, "dur": 1000, "name": "ExecuteCompiler"}
TRACE = json.dumps({"traceEvents": [EVENT]}, separators=(",", ":"))


@pytest.mark.parametrize("length", [0, 5, 30])
def test_a_trace_too_short_to_recognise_is_known_by_its_object_file(tmp_path, length):
    (tmp_path / "whole.json").write_text(TRACE)
    for name in ("cut.json", "stray.json"):
        (tmp_path / name).write_text(TRACE[:length])
    (tmp_path / "other.json").write_text("{}")
    for name in ("cut.o", "other.o"):
        (tmp_path / name).touch()
    profile = load([str(tmp_path)])
    assert len(profile.units) == 1
    (warning,) = profile.warnings
    assert "cut.json: the trace is empty or still being written" in warning
