from pathlib import Path

from ctview.analysis.flame import Flame
from ctview.load.files import load

ROOT = Path(__file__).parents[2]


def kinds_in(path):
    profile = load([str(path)])
    flame = Flame(profile, profile.metric_among(profile.stacks.metrics, "cpu"), ())
    assert len({kind.colour for kind in flame.legend}) == len(flame.legend)
    assert len({kind.mark for kind in flame.legend}) == len(flame.legend)
    pairs = zip(flame.boxes[1:], flame.kinds[1:], strict=True)
    kinds = {profile.entries.name[box.path[-1]]: kind.id for box, kind in pairs}
    return kinds, [kind.id for kind in flame.legend]


def test_a_build_is_coloured_by_kind_of_work():
    kinds, legend = kinds_in(ROOT / "samples/gcc/logstat.ctv")
    assert legend == ["phase", "header", "template", "constexpr", "function"]
    assert kinds["phase parsing"] == "phase"
    assert kinds["std::function::function"] == "template"


def test_a_program_is_coloured_by_whose_code_it_is():
    kinds, _ = kinds_in(ROOT / "tests/corpus/perf/generated/cycle-script.txt")
    assert (kinds["fib"], kinds["__libc_start_call_main"]) == ("own", "library")
    kinds, _ = kinds_in(ROOT / "tests/corpus/perf/generated/grid-script-two-events.txt")
    assert kinds["rcu_core"] == "kernel"


def test_code_is_not_called_own_where_the_input_does_not_say(tmp_path):
    (tmp_path / "a.folded").write_text("main;memcpy 5\nmain;std::sort 5\nmain;[unknown] 3\n")
    kinds, legend = kinds_in(tmp_path / "a.folded")
    assert (kinds["memcpy"], kinds["std::sort"]) == ("code", "library")
    assert legend == ["code", "library", "kernel"]
