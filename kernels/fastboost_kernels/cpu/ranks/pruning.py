"""Sends the rows that a tree has not seen down it, and cuts back what is not worth keeping."""

from ...packed import COLUMN_SHIFT, MISSING_LEFT
from ...tree_plan import PRUNING_SLACK
from ..compiler import helper, kernel
from ..memory import as_int
from ..packed.nodes import is_member
from ..simd import float_from_bits
from .measure import measure_within_bounds
from .partition import mark_sides
from .search import cut_at
from .splitting import threshold_of
from .state import NO_RANK, Worker
from .unranked import gather_numbers, rank_about


@kernel
def route(worker: Worker) -> int:
    """Give each node its span of the passive rows."""
    task, tree, spans, ranks = worker.task, worker.tree, worker.tree.passive_span, worker.ranks
    spans[0], spans[1] = 0, tree.n_passive
    for place in range(tree.n_listed):
        number = tree.listed[place]
        node, start, stop, n_left = tree.nodes[number], spans[2 * number], spans[2 * number + 1], 0
        if not node.left:
            continue
        if start < stop:
            feature, rows, n = task.features[node.column >> COLUMN_SHIFT], tree.passive + start, stop - start
            cut, also_left = 0, feature.n_values if node.column & MISSING_LEFT else NO_RANK
            if feature.is_unranked:
                gather_numbers(feature, rows, n, worker.units, 1)
                rank_about(worker.units, n, node.threshold, ranks)
            elif feature.values:
                task.gather(worker, feature, rows, n, ranks)
                cut = cut_at(feature, 0, feature.n_values - 1, threshold_of(task, node))
            else:
                task.gather(worker, feature, rows, n, ranks)
                for i in range(n):
                    ranks[i] = not (
                        ranks[i] == also_left
                        or is_member(tree.sets + as_int(node.threshold), 1.0 * ranks[i]) != 0
                    )
                also_left = NO_RANK
            n_left = mark_sides(ranks, tree.words, n, cut, also_left, worker.sides)[0]
            task.divide(rows, tree.words, 0, 0, n, worker.sides, worker.spare)
        children = spans + 2 * node.left
        children[0], children[1], children[2], children[3] = start, start + n_left, start + n_left, stop
    return 0


@helper
def _unseen_loss(worker: Worker, number: int) -> float:
    """The squared error, or Brier score, of a node's values on its passive rows."""
    task, tree, values, terms = worker.task, worker.tree, worker.values + 2, worker.terms
    start, stop, squares = tree.passive_span[2 * number], tree.passive_span[2 * number + 1], 0.0
    if start < stop:
        measure_within_bounds(worker, number)
        for k in range(task.n_values if task.class_start else 0):
            squares += values[k] * values[k]
    for place in range(start, stop):
        row, row_loss = tree.passive[place], squares
        for output in range(task.n_outputs):
            y = task.y[output * task.n_rows + row]
            if task.class_start:
                row_loss += 1 - 2 * values[task.class_start[output] + as_int(y)]
            else:
                row_loss += (y - values[output]) * (y - values[output])
        terms[place - start] = row_loss * (task.row_weight[row] if task.row_weight else 1.0)
    return float_from_bits(task.add_up(terms, stop - start))


@kernel
def prune_by_complexity(worker: Worker) -> int:
    """Keep the smallest subtree with the least impurity plus `ccp_alpha` for each leaf."""
    tree, profit = worker.tree, worker.tree.costs
    for back in range(tree.n_listed):
        number = tree.listed[tree.n_listed - 1 - back]
        node, profit[number] = tree.nodes[number], 0.0
        if node.left:
            saved = (
                node.gain * PRUNING_SLACK - worker.task.ccp_alpha + profit[node.left] + profit[node.left + 1]
            )
            profit[number], node.left = max(saved, 0.0), node.left * (saved > 0)
    return 0


@kernel
def prune_out_of_bag(worker: Worker) -> int:
    tree, least = worker.tree, worker.tree.costs
    for back in range(tree.n_listed):
        number = tree.listed[tree.n_listed - 1 - back]
        node, least[number] = tree.nodes[number], _unseen_loss(worker, number)
        if node.left:
            split_loss = least[node.left] + least[node.left + 1]
            least[number], node.left = (
                min(least[number], split_loss),
                node.left * (split_loss < least[number]),
            )
    return 0
