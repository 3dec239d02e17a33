"""Defines `Program`, a sampled program or library and the cost of its instructions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace


@dataclass
class Program:
    """A sampled executable or library, with the costs of its machine instructions.

    The binary has debug information. A rebuilt binary at the same path is a different `Program`.
    """

    path: str
    identity: str  # tells it from a later build at the same path
    # By metric, then by an address within the instruction. A call into library code has its cost.
    costs: dict[str, dict[int, float]] = field(default_factory=dict)

    def charge(self, metric: str, address: int, value: float) -> None:
        costs = self.costs.setdefault(metric, {})
        costs[address] = costs.get(address, 0.0) + value

    def copied(self) -> Program:
        return replace(self, costs={metric: dict(costs) for metric, costs in self.costs.items()})
