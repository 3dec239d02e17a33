import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

from tests import support

MOST_RETRIED = 15  # test functions

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A background job inherits these as ignored, and would pass that on to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
for _number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
    signal.signal(_number, signal.SIG_DFL)

# Container images often set this. Each of thousands of ctview processes would then compile anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Under `make test`, the makes that tests start would take themselves for its children.
for _name in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS"):
    os.environ.pop(_name, None)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=support.CORPORA)
def whole_corpus(request):
    """Returns (name, text, expected) for every file. A source file has the format None."""
    root, index = support.corpus_root(request.param), support.expected_values(request.param)
    files = {
        str(p.relative_to(root)): p for p in root.glob(f"*/{request.param}/**/*") if p.is_file()
    }
    assert files.keys() >= index.keys()
    return [
        (name, path.read_text(errors="replace"), index.get(name, {"format": None}))
        for name, path in files.items()
    ]


_samplings = {}


@pytest.fixture
def sampled_once(request):
    """Shares a slow sampling among tests. Unlike a module's fixture, a retry makes it anew."""

    def shared(sample, *arguments):
        key = sample, arguments
        if key not in _samplings or getattr(request.node, "execution_count", 1) > 1:
            _samplings[key] = sample(*arguments)
        return _samplings[key]

    return shared


def pytest_collection_modifyitems(items):
    """Gives three tries to the tests that are marked `retried`."""
    retried = {item.function for item in items if item.get_closest_marker("retried")}
    if len(retried) > MOST_RETRIED:
        raise pytest.UsageError(f"{len(retried)} tests are retried; at most {MOST_RETRIED} may be")
    for item in items:
        if marker := item.get_closest_marker("retried"):
            if not (marker.kwargs.get("reason") and item.get_closest_marker("real_tools")):
                raise pytest.UsageError(f"{item.nodeid}: `retried` needs reason= and `real_tools`")
            item.add_marker(pytest.mark.flaky(reruns=2))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    support.real_tools_allowed = bool(item.get_closest_marker("real_tools"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the modules and test cases
