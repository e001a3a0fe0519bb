"""Which features a node may split on: interaction constraints, then `max_features`."""

import numpy as np

from ..records import Pointer
from .arithmetic import uniform
from .compiler import helper, kernel
from .memory import fill_bytes
from .state import Node, Tree

FIRST_FEATURE_DRAW = 2  # a node's draws 0 and 1 are its children's keys


@helper
def _branch_is_within(tree: Tree, node: Node, members: Pointer[np.uint8]) -> bool:
    while node.depth:
        if not members[tree.splits[node.parent].feature]:
            return False
        node = tree.nodes[node.parent]
    return True


@kernel
def allow_features(tree: Tree, node: Node, allowed: Pointer[np.uint8]) -> int:
    rules, n_features = tree.rules, tree.rules.n_features
    fill_bytes(allowed, n_features, 0)
    if rules.groups:
        for group in range(rules.n_groups):
            members = rules.groups + group * n_features
            if _branch_is_within(tree, node, members):
                for feature in range(n_features):
                    allowed[feature] |= members[feature]
    else:
        n_used, ancestor = 0, node
        while rules.max_interacting and ancestor.depth:
            feature = tree.splits[ancestor.parent].feature
            n_used += 1 - allowed[feature]
            allowed[feature], ancestor = 1, tree.nodes[ancestor.parent]
        if n_used < rules.max_interacting or not rules.max_interacting:
            fill_bytes(allowed, n_features, 1)
    if rules.max_features < 1:
        n_left = 0
        for feature in range(n_features):
            n_left += allowed[feature]
        n_wanted = np.ceil(rules.max_features * n_left)
        for feature in range(n_features):  # selection sampling: exactly n_wanted, in one pass
            if allowed[feature]:
                is_drawn = uniform(node.key, FIRST_FEATURE_DRAW + feature) * n_left < n_wanted
                allowed[feature] = is_drawn
                n_left, n_wanted = n_left - 1, n_wanted - is_drawn
    return 0
