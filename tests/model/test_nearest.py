import random

import numpy as np
import pytest

from ctview.model.stack_builder import StackTree
from ctview.model.stack_sums import Forest, view_codes


@pytest.mark.parametrize(("stacks", "depth"), [(3, 3000), (3000, 4), (200, 60)])
def test_the_nearest_ancestor_in_a_view_at_any_depth(stacks, depth):
    chance, tree = random.Random(depth), StackTree()
    for unit in range(stacks):
        tree.node(unit, [int(chance.random() < 2 / depth) for _ in range(depth)])
    forest = Forest(tree.stacks()[0], view_codes(["templates", "headers"]))
    expected = []
    for node, up in enumerate(forest.up.tolist()):
        parent = node - up
        expected.append(-1 if not up else parent if forest.entry[parent] else expected[parent])
    assert max(expected) >= 0
    assert forest.nearest(np.arange(len(expected)), "headers").tolist() == expected
