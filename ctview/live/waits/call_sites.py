"""Reads the calls in a running program's code, for steps that its stack does not record."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from ctview.live.perf.code_files import CodeFile
from ctview.live.perf.unwind import Unwinder
from ctview.live.processors.description import Branch

_STUB_SIZE, _LARGEST_FUNCTION = 24, 64 << 10  # bytes
_MOST_TAIL_CALLS = 2  # in a row

# By file: for a function's offset and a leaf's name and offset, where the calls end in the function
_KNOWN = WeakKeyDictionary[CodeFile, dict[tuple[int, str, int], list[int]]]()


class CallSites:
    """Decodes calls in one process. `read` takes an address and a size."""

    def __init__(self, unwinder: Unwinder, read: Callable[[int, int], bytes]) -> None:
        self._step_at, self._read = unwinder.step_at, read
        self._instructions = unwinder.processor.instructions
        self._reaching: dict[tuple[int, int, int], bool] = {}

    def call_before(self, address: int) -> Branch | None:
        """Returns the call that returns to an address, if one is recognized."""
        size = self._instructions.call_size
        for branch in self._instructions.branches(self._read(address - size, size), address - size):
            if branch.is_call:
                return branch
        return None

    def past_stub(self, target: int) -> int:
        """Returns the function that a call reaches, if its target is a stub of the PLT."""
        slot = self._instructions.stub_slot(self._read(target, _STUB_SIZE), target)
        return int.from_bytes(self._read(slot, 8), "little") if slot else target

    def leading_to(self, leaf: int, target: int) -> list[int]:
        """Returns the return addresses of the calls in a function that may arrive in the leaf.

        `target` is the function, or its stub. The list is empty unless one is known to arrive.
        """
        function = self.past_stub(target)
        file, offset = self._step_at(function)[0]
        leaf_file, leaf_offset = self._step_at(leaf)[0]
        if not (file and leaf_file):
            return []
        known, key = _KNOWN.setdefault(file, {}), (offset, leaf_file.name, leaf_offset)
        if key not in known:
            calls = [branch for branch in self._branches(function) if branch.is_call]
            ends = [call.end for call in calls if call.target and self._reaches(call.target, leaf)]
            if ends:
                ends += [call.end for call in calls if call.target is None]
            known[key] = [end - function for end in ends]
        return [function + distance for distance in known[key]]

    def _branches(self, function: int) -> Iterator[Branch]:
        """Yields a function's calls, and its jumps to other functions."""
        file, offset = self._step_at(function)[0]
        size = file.function_size(offset) if file else 0
        if size <= _LARGEST_FUNCTION:
            for branch in self._instructions.branches(self._read(function, size), function):
                if branch.is_call or branch.target not in range(function, function + size):
                    yield branch

    def _reaches(self, target: int, leaf: int, jumps: int = _MOST_TAIL_CALLS) -> bool:
        """Says whether a call arrives in the leaf, at once or by tail calls."""
        key = target, leaf, jumps
        if key not in self._reaching:
            function = self.past_stub(target)
            onward = self._branches(function) if jumps else ()
            self._reaching[key] = function == leaf or any(
                self._reaches(branch.target, leaf, jumps - 1)
                for branch in onward
                if branch.target and not branch.is_call
            )
        return self._reaching[key]
