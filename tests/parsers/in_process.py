"""Runs ctview's commands in the test's own process, which saves starting Python for each."""

import json
import os
import tempfile

from click.testing import CliRunner

from ctview.cli.main import cli


def ctview_json(*arguments, stdin=b""):
    # ctview reads descriptor 0, which CliRunner does not replace.
    with tempfile.TemporaryFile() as file, open(os.dup(0), "rb") as original:
        file.write(stdin)
        file.seek(0)
        os.dup2(file.fileno(), 0)
        try:
            done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        finally:
            os.dup2(original.fileno(), 0)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)
