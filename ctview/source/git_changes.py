"""Asks git how often files were changed lately."""

from __future__ import annotations

import os
import subprocess
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ctview.source.system_paths import is_system_path

DAYS = 90
_MOST_COMMITS = 1000
_PATIENCE = 5  # seconds
# A checkout may be a stranger's, and its configuration can name programs for all of these.
_RUN_NOTHING = "--no-show-signature --no-ext-diff --no-textconv --ignore-submodules"
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


def recent_changes(files: Sequence[str]) -> dict[int, int]:
    """Returns, by position, how many of the latest commits changed each file.

    Only the checkout that holds most of the user's files is asked, and not if it is shallow.
    """
    checkout_of = cache(_checkout_of)
    own = {n: os.path.realpath(path) for n, path in enumerate(files) if not is_system_path(path)}
    roots = {n: checkout_of(os.path.dirname(path)) for n, path in own.items()}
    for root, _ in Counter(filter(None, roots.values())).most_common(1):
        try:
            if not _is_shallow(root):
                counts = _changed_names(root)
                return {n: counts[os.path.relpath(own[n], root)] for n in own if roots[n] == root}
        except (OSError, ValueError, subprocess.SubprocessError):
            pass  # no git, or a checkout that it refuses: the figure is then unknown
    return {}


def _checkout_of(folder: str) -> Path | None:
    folders = Path(folder), *Path(folder).parents
    return next((each for each in folders if os.path.exists(each / ".git")), None)


def _is_shallow(root: Path) -> bool:
    folder = root / ".git"
    if folder.is_file():  # a work tree or a submodule
        folder = root / folder.read_text().removeprefix("gitdir:").strip()
    if (folder / "commondir").is_file():
        folder /= (folder / "commondir").read_text().strip()
    return (folder / "shallow").exists()


def _changed_names(root: Path) -> Counter[str]:
    command = (
        f"git --no-pager -c core.fsmonitor=false log {_RUN_NOTHING} --since={DAYS}.days "
        f"--max-count={_MOST_COMMITS} --no-merges --no-renames --name-only --format= -z"
    )
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    done = subprocess.run(
        command.split(),
        cwd=root,
        env=environment | _NO_FETCHING,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_PATIENCE,
        check=True,
    )
    return Counter(os.fsdecode(done.stdout).split("\0"))
