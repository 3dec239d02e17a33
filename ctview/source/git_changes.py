"""Asks git how often files have been changed recently."""

from __future__ import annotations

import os
import subprocess
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ctview.source.system_paths import is_system_path

DAYS = 90
_MAX_COMMITS = 1000
_TIMEOUT = 5  # seconds
# A checkout may be untrusted, and its configuration can name programs to run for all of these.
_RUN_NOTHING = "--no-show-signature --no-ext-diff --no-textconv --ignore-submodules"
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


def recent_changes(files: Sequence[str]) -> dict[int, int]:
    """Returns {index in `files`: number of recent git commits that changed that file}.

    System files are ignored. Only one git checkout is queried: the one that holds the largest
    number of the files. The result is empty if that checkout is a shallow clone.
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


def latest_edits(folder: str, count: int) -> list[set[str]]:
    """Returns the set of modified files for each of the last `count` git commits.

    The commits are those of the checkout that contains `folder`. The paths are absolute.
    """
    root = _checkout_of(os.path.realpath(folder))
    if root is None:
        return []
    try:
        log = _log(root, f"--max-count={count} --diff-filter=M --format=%x01")
    except (OSError, subprocess.SubprocessError):
        return []  # no git, or a checkout that it refuses
    commits = []
    for commit in log.split("\x01")[1:]:
        names = commit.lstrip("\0\n").split("\0")
        commits.append({os.path.join(root, name) for name in names if name})
    return commits


def _checkout_of(folder: str) -> Path | None:
    folders = Path(folder), *Path(folder).parents
    return next((parent for parent in folders if os.path.exists(parent / ".git")), None)


def _is_shallow(root: Path) -> bool:
    folder = root / ".git"
    if folder.is_file():  # a work tree or a submodule
        folder = root / folder.read_text().removeprefix("gitdir:").strip()
    if (folder / "commondir").is_file():
        folder /= (folder / "commondir").read_text().strip()
    return (folder / "shallow").exists()


def _changed_names(root: Path) -> Counter[str]:
    options = f"--since={DAYS}.days --max-count={_MAX_COMMITS} --format="
    return Counter(_log(root, options).split("\0"))


def _log(root: Path, options: str) -> str:
    command = (
        f"git --no-pager -c core.fsmonitor=false log {_RUN_NOTHING} "
        f"--no-merges --no-renames --name-only -z {options}"
    )
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    done = subprocess.run(
        command.split(),
        cwd=root,
        env=environment | _NO_FETCHING,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_TIMEOUT,
        check=True,
    )
    return os.fsdecode(done.stdout)
