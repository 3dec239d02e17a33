"""A builder whose snapshot does its sums after the lock has been released."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.model.stacks import StackTree


class _CopyableTree(StackTree):
    def copy(self) -> StackTree:
        copy = StackTree()
        copy._nodes = self._nodes.copy()
        copy._own = {metric: costs.copy() for metric, costs in self._own.items()}
        return copy


class FreezingBuilder(ProfileBuilder):
    def __init__(self, *formats: str) -> None:
        super().__init__(*formats)
        self.stacks = self._tree = _CopyableTree()
        self._is_freezing = False

    def freeze(self) -> Callable[[], Profile]:
        """Only copies. Calling the result gives what `snapshot` would have given now."""
        finisher = ProfileBuilder()
        finisher.stacks = self._tree.copy()
        finisher._declared, finisher._warnings = self._declared.copy(), self._warnings.copy()
        self._is_freezing = True
        try:
            return partial(finisher._finish, self.snapshot())
        finally:
            self._is_freezing = False

    def _finish(self, profile: Profile) -> Profile:
        return profile if self._is_freezing else super()._finish(profile)
