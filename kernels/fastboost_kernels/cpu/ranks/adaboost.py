"""AdaBoost on trees, with each batch of rounds in one kernel."""

import numpy as np

from ...boosting import Rows
from ...growing import TreeRules
from ...packed import PackedForest, join_packed
from ...records import Record, Step, record
from ...stagewise import Reweighting, RoundWatch, Verdicts
from ..arithmetic import draw, to_fixed
from ..compiler import helper, kernel
from ..memory import fill_bytes, pointer_to
from ..reweighting import Reweighter, Weights, normalise, reweight
from ..simd import bit_length
from ..team import Team
from .batches import emptied, make_batch, trees_at_once
from .bootstrap import Urn, count_draws, fill_guide
from .crew import count_helpers, is_long, run_crew
from .export import Batch
from .pruning import route
from .ranked import rank_rows
from .state import Floats, Ints, Ranks, Worker
from .task import add_scoring, make_task
from .workers import make_crew


@record
class Rounds(Record):
    weights: Weights
    verdicts: Floats  # the error and the say of each
    reweight: Step
    normalise: Step
    fill_guide: Step


@helper
def _draw_rows(worker: Worker, rounds: Rounds, seed: int) -> None:
    urn, weight, total = worker.task.urn, rounds.weights.weight, 0
    units = urn.cumulative
    for i in range(urn.n_rows):
        units[i] = max(to_fixed(weight[i] * 2.0**50), 1)
        total += units[i]
    urn.shift = bit_length(total // urn.n_rows) - 1
    fill_bytes(urn.guide, (total >> urn.shift) + 2, 0)
    rounds.fill_guide(urn, (total >> urn.shift) + 2)
    worker.task.count_draws(urn, seed, worker.tree.counts)


@helper
def _prediction(worker: Worker, batch: Batch, place: int) -> float:
    """Of a leaf of the batch's last tree."""
    starts = batch.starts + 3 * (batch.n_trees - 1)
    leaf = batch.nodes + 2 * (starts[0] + place)
    link, label = pointer_to(leaf, np.int32)[3], 0
    if not worker.task.class_start:
        return leaf[0]
    if link < 0 or batch.detail_width == 1:
        return 1.0 * (~link if link < 0 else leaf[0] > 0.5)
    shares = batch.details + ((starts[1] + link) * batch.detail_width + 1)
    for other in range(batch.n_values):
        label = other if shares[other] > shares[label] else label
    return 1.0 * label


@helper
def _fill(out: Floats, rows: Ranks, start: int, stop: int, value: float) -> None:
    for i in range(start, stop):
        out[rows[i]] = value


@kernel
def run_rounds(worker: Worker, rounds: Rounds, seeds: Ints, n_rounds: int, batch: Batch) -> int:
    """Returns 0 once boosting is over."""
    task, tree, weights = worker.task, worker.tree, rounds.weights
    for number in range(n_rounds):
        if task.count_draws:
            _draw_rows(worker, rounds, seeds[number])
        tree.weight = tree.counts if task.count_draws else weights.weight
        if not task.grow_tree(worker, draw(seeds[number], 0), 0):
            return 0
        task.write_tree(worker, batch, 0)
        for place in range(tree.n_listed):
            node = tree.nodes[tree.listed[place]]
            if not node.left:
                value = _prediction(worker, batch, place)
                _fill(weights.misses, tree.rows, node.start, node.stop, value)
                if task.route:
                    span = tree.passive_span + 2 * tree.listed[place]
                    _fill(weights.misses, tree.passive, span[0], span[1], value)
        goes_on = rounds.reweight(weights, rounds.normalise)
        rounds.verdicts[2 * number], rounds.verdicts[2 * number + 1] = weights.error, weights.say
        if not goes_on:
            return 0
    return 1


def adaboost(
    rows: Rows,
    n_levels: np.ndarray,
    rules: TreeRules,
    reweighting: Reweighting,
    seeds: np.ndarray,
    n_threads: int,
    watch: RoundWatch | None = None,
) -> tuple[PackedForest, Verdicts]:
    """See `stagewise.AdaBoost`."""
    with Team(n_threads) as team:
        ranked, n_rows, seeds = rank_rows(rows, n_levels, rules, team), rows.n_rows, seeds.astype(np.int64)
        task = make_task(ranked, len(ranked.features), team.stop)
        weights = Reweighter(ranked.y[0], ranked.weight, reweighting).state
        rounds, total = Rounds(weights=weights, reweight=reweight, normalise=normalise), np.inf
        if not rules.n_classes:
            urn = Urn(n_rows=n_rows, n_draws=n_rows)
            urn.set(cumulative=np.empty(n_rows, np.int64), guide=np.empty(2 * n_rows + 4, np.int32))
            task.set(urn=urn, count_draws=count_draws, route=route, counts_repeats=1)
            rounds.fill_guide, total = fill_guide, n_rows
        add_scoring(task, total, total)
        workers = make_crew(
            task, ranked, 1 + count_helpers(task, 1, n_threads, len(seeds)), never_regrows=True
        )
        workers[0].tree.is_whole = not rules.n_classes
        size = 1 if watch else min(trees_at_once(workers[0]), len(seeds))
        batch, verdicts, forests = make_batch(workers[0], rules, size), np.empty((len(seeds), 2)), []
        run_rounds.compile()

        def lead() -> None:
            for first in range(0, len(seeds), size):
                rounds.verdicts = verdicts[first:]
                goes_on = run_rounds(workers[0], rounds, seeds[first:], min(size, len(seeds) - first), batch)
                forests.append(emptied(batch, ranked))
                if watch and forests[-1].n_trees:
                    team.hand_over(watch, first, forests[-1], *verdicts[first].tolist())
                if not goes_on:
                    break

        run_crew(team, workers, lead, is_long(task, len(seeds)))
    forest = join_packed(forests)
    return forest, Verdicts(*verdicts[: forest.n_trees].T.copy())
