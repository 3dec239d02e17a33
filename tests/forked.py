"""Runs the real command in a fork of a process that has already done ctview's imports.

That saves most of the time of a short run. Each run is still a process of its own, with its own
streams, folder, environment and exit status. Tests of start-up itself use `tests.support.ctview`.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

_PRELOADED = ("analysis", "cli", "load", "model", "output", "parsers", "source")
_TIMEOUT = 240  # seconds


def ctview(*arguments, stdin=b"", cwd=None, **settings):
    """Does as `tests.support.ctview`, which it calls for a setting such as `env`."""
    if settings:  # Python reads some variables only when it starts
        from tests import support

        return support.ctview(*arguments, stdin=stdin, cwd=cwd, **settings)
    server, words = _server(), list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "0").write_bytes(stdin)
        request = [words, os.path.abspath(cwd or "."), dict(os.environ), folder]
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        stdout, stderr = (Path(folder, name).read_bytes().decode() for name in "12")
    return subprocess.CompletedProcess(words, status, stdout, stderr)


def ctview_json(*arguments, **settings):
    done = ctview(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@cache
def _server():
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
    atexit.register(server.communicate)
    return server


def _preload():
    from ctview.__main__ import main

    for name in _PRELOADED:
        package = import_module(f"ctview.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"ctview.{name}."):
            if not module.name.endswith(("_server", "trial_table")):
                import_module(module.name)
    gc.freeze()
    return main


def _serve():
    """Forks for each request, and answers with the exit status. It returns only in a fork."""
    while line := sys.stdin.readline():
        words, cwd, environment, folder = json.loads(line)
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            os.close(writer)
            outputs = [os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT) for name in "12"]
            for number, descriptor in enumerate([reader, *outputs]):
                os.dup2(descriptor, number)
                os.close(descriptor)
            os.chdir(cwd)
            os.environ.clear()
            os.environ.update(environment)
            sys.argv[1:] = words
            signal.alarm(_TIMEOUT)
            return
        os.close(reader)
        with suppress(BrokenPipeError), open(writer, "wb") as pipe:
            pipe.write(Path(folder, "0").read_bytes())
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


if __name__ == "__main__":
    main = _preload()
    _serve()
    main()
