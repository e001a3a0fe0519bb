"""A batch of rounds of classic boosting."""

import numpy as np

from ...records import Pointer, Record, Step, record
from ...rules import LARGEST_DERIVATIVE
from ...stagewise import FLAT_CURVATURE, IN_BAG, LEAST_HESSIAN, OUT_OF_BAG, VALIDATION
from ..arithmetic import SIZE_BITS, clip, draw, to_fixed, uniform
from ..compiler import helper, kernel
from ..losses import row_scratch
from ..memory import as_int, fill_bytes, load_acquire, pointer_to, store_release
from ..simd import bits_of, float_from_bits
from ..state import Part, Shard
from ..totals import N_BUCKETS
from .export import Batch
from .measure import weight_of
from .state import Floats, Ints, Node, Ranks, Worker

_LARGEST_BITS = int(np.float64(LARGEST_DERIVATIVE).view(np.int64))


@record
class Boosting(Record):
    """The rows are cut into blocks, whose sums are added in order: no thread count changes a bit."""

    leader: Worker  # of all the threads
    benches: "Pointer[Bench]"
    n_benches: int
    blocks: Pointer[Part]
    n_blocks: int
    block_sums: Floats  # the losses and then the weights of the three groups
    weight: Floats
    group: Pointer[np.uint8]  # for each row; null if all are in the bag
    bag_weight: Floats  # null if all are 1
    n_training: int
    n_in_bag: int
    weight_scale: float  # for quantiles
    learning_rate: float
    step_scale: float
    max_step: float
    max_response: float
    seed: int
    key: int  # the round's
    failed: Ints
    derivatives: Step
    row_losses: Step
    normalise: Step
    select_quantile: Step
    refit: Step
    is_huber: int
    draw_bag: Step
    aim_block: Step
    settle_block: Step
    settle: Step
    work_bench: Step


@record
class Bench(Record):
    """Where trees are grown, one after another. Several benches take turns at a round's outputs."""

    boosting: Boosting
    worker: Worker
    shard: Shard
    batch: Batch
    output: int
    steps: Floats  # for each node of the batch
    weight: Floats  # LogitBoost's
    buckets: Ints


@kernel
def draw_bag(boosting: Boosting, key: int) -> int:
    """Selection sampling: exactly as many as are wanted, in one pass."""
    n, wanted, group = boosting.n_training, boosting.n_in_bag, boosting.group
    weight, bag = boosting.weight, boosting.bag_weight
    for row in range(n):
        is_drawn = as_int(as_int(uniform(key, row) * (n - row)) < wanted)
        wanted, group[row] = wanted - is_drawn, OUT_OF_BAG * (1 - is_drawn)
    for row in range(n):
        bag[row] = 0.0 if group[row] else weight[row] if weight else 1.0
    return 0


@kernel
def aim_block(worker: Worker, bench: Bench, number: int) -> int:
    """Write the targets of the next tree."""
    boosting, targets, largest = bench.boosting, bench.worker.task.y, 0
    pairs, start = pointer_to(bench.shard.pairs, np.float64), boosting.blocks[number].start
    stop = boosting.blocks[number].stop
    boosting.derivatives(bench.shard, bench.output, start, stop, pairs)
    limit, bag, weight = boosting.max_response, boosting.bag_weight, bench.weight
    for i in range(start, stop):
        targets[i], largest = -pairs[2 * i], max(largest, bits_of(pairs[2 * i]) & SIZE_BITS)
    for i in range(start, stop if limit else start):
        hessian = max(pairs[2 * i + 1], abs(targets[i]) / limit, LEAST_HESSIAN)
        targets[i], weight[i] = targets[i] / hessian, hessian * (bag[i] if bag else 1.0)
    if largest > _LARGEST_BITS:
        store_release(boosting.failed, 0, 1)
    return 0


@kernel
def newton_step(bench: Bench, node: Node, mean: float, total: float) -> int:
    """Like every refit, it returns the step's bits."""
    tree, hessians = bench.worker.tree, pointer_to(bench.shard.pairs, np.float64) + 1
    terms = bench.worker.units
    rows, n, weight = tree.rows + node.start, node.stop - node.start, tree.weight
    for i in range(n):
        terms[i] = hessians[2 * rows[i]] * (weight[rows[i]] if weight else 1.0)
    curvature = float_from_bits(bench.worker.task.add_up(terms, n)) / total
    return bits_of(mean / curvature if curvature > FLAT_CURVATURE else 0.0)


@helper
def _residual(bench: Bench, row: int) -> float:
    return bench.shard.training.y[row] - bench.shard.scores[row]


@helper
def _quantile(bench: Bench, rows: Ranks, n: int, mask: int, quantile: float) -> float:
    """Of the residuals' bits under `mask`. Null `rows` are the first n."""
    boosting, pairs, weight = bench.boosting, bench.shard.pairs, bench.boosting.weight
    for i in range(n):
        row = rows[i] if rows else i
        pairs[2 * i] = bits_of(_residual(bench, row)) & mask
        pairs[2 * i + 1] = max(to_fixed(weight[row] * boosting.weight_scale), 1) if weight else 1
    bench.buckets[N_BUCKETS], bench.buckets[N_BUCKETS + 1] = 0, n
    return float_from_bits(boosting.select_quantile(pairs, bench.buckets, 1, quantile))


@kernel
def quantile_step(bench: Bench, node: Node, mean: float, total: float) -> int:
    """For Huber's loss: the median, plus the mean of the clipped distances from it."""
    tree, shard, terms, is_huber = bench.worker.tree, bench.shard, bench.worker.units, bench.boosting.is_huber
    rows, n = tree.rows + node.start, node.stop - node.start
    if shard.delta == np.inf:
        return bits_of(mean)
    step = _quantile(bench, rows, n, -1, 0.5 if is_huber else shard.quantiles[0])
    if is_huber:
        for i in range(n):
            distance = clip(_residual(bench, rows[i]) - step, -shard.delta, shard.delta)
            terms[i] = distance * (weight_of(tree, rows[i]) / total)
        step += float_from_bits(bench.worker.task.add_up(terms, n))
    return bits_of(step)


@helper
def _find_delta(bench: Bench) -> None:
    """Where the quantile is zero, nothing is clipped: a zero delta would end all learning."""
    shard, everyone = bench.shard, pointer_to(0, np.int32)
    delta = _quantile(bench, everyone, bench.boosting.n_training, SIZE_BITS, shard.quantiles[0])
    shard.delta = shard.reported_deltas[0] = delta if delta else np.inf


@helper
def _add_to(scores: Floats, rows: Ranks, start: int, stop: int, value: float) -> None:
    while start + 4 <= stop:
        a, b, c, d = rows[start], rows[start + 1], rows[start + 2], rows[start + 3]
        scores[a], scores[b], scores[c], scores[d] = (
            scores[a] + value,
            scores[b] + value,
            scores[c] + value,
            scores[d] + value,
        )
        start += 4
    for i in range(start, stop):
        scores[rows[i]] += value


@helper
def _add_tree(bench: Bench, first_node: int, leaf: int) -> None:
    boosting, tree, batch = bench.boosting, bench.worker.tree, bench.batch
    scores = bench.shard.scores + bench.output * bench.shard.n_rows
    for place in range(tree.n_listed):
        node, span = tree.nodes[tree.listed[place]], tree.passive_span + 2 * tree.listed[place]
        if not node.left:
            step = batch.nodes[2 * (first_node + place)]
            if boosting.refit:
                step = float_from_bits(boosting.refit(bench, node, step, batch.weight[leaf]))
            step, leaf = clip(step * boosting.step_scale, -boosting.max_step, boosting.max_step), leaf + 1
            bench.steps[first_node + place] = step
            _add_to(scores, tree.rows, node.start, node.stop, boosting.learning_rate * step)
            if bench.worker.task.route:
                _add_to(scores, tree.passive, span[0], span[1], boosting.learning_rate * step)


@kernel
def work_bench(_: Worker, boosting: Boosting, number: int) -> int:
    bench = boosting.benches[number]
    worker, task, batch = bench.worker, bench.worker.task, bench.batch
    worker.tree.weight = bench.weight if bench.weight else boosting.bag_weight
    for output in range(number, bench.shard.n_outputs, boosting.n_benches):
        bench.output = output
        task.share(worker, boosting.aim_block, bench, boosting.n_blocks)
        if load_acquire(boosting.failed, 0) or not task.grow_tree(worker, draw(boosting.key, 1 + output), 0):
            break
        first_node, first_leaf = batch.n_nodes, batch.n_leaves
        task.write_tree(worker, batch, 0)
        _add_tree(bench, first_node, first_leaf)
    return 0


@kernel
def settle_block(worker: Worker, boosting: Boosting, number: int) -> int:
    """Bring softmax's normalisers up to date, and sum the losses if they are wanted."""
    shard, block, sums = boosting.benches[0].shard, boosting.blocks[number], boosting.block_sums + 6 * number
    if boosting.normalise:
        boosting.normalise(shard, block)
    if not boosting.row_losses:
        return 0
    losses, n, weight = row_scratch(shard, block), block.stop - block.start, boosting.weight
    group = boosting.group
    fill_bytes(losses, n, 0)
    for output in range(shard.n_outputs):
        boosting.row_losses(shard, block, output, block.start, block.stop, losses + -block.start)
    if not weight and not group:
        sums[IN_BAG], sums[3 + IN_BAG] = float_from_bits(worker.task.add_up(losses, n)), n
        return 0
    terms, first = losses + n, block.start
    for place in range(6):
        kind = place % 3
        if kind == IN_BAG or (
            group and (block.stop > boosting.n_training if kind == VALIDATION else bool(boosting.draw_bag))
        ):
            for i in range(n):
                term = (weight[first + i] if weight else 1.0) * (losses[i] if place < 3 else 1.0)
                terms[i] = term if not group or group[first + i] == kind else 0.0
            sums[place] = float_from_bits(worker.task.add_up(terms, n))
    return 0


@kernel
def settle(boosting: Boosting, out: Floats) -> int:
    boosting.leader.task.share(boosting.leader, boosting.settle_block, boosting, boosting.n_blocks)
    for kind in range(3):
        loss = weight = 0.0
        for block in range(boosting.n_blocks):
            loss, weight = (
                loss + boosting.block_sums[6 * block + kind],
                weight + boosting.block_sums[6 * block + 3 + kind],
            )
        out[kind] = loss / weight
    return 0


@kernel
def run_rounds(boosting: Boosting, first: int, n_rounds: int, losses: Floats) -> int:
    """With no rounds, it gives the losses that round `first` starts from."""
    task = boosting.leader.task
    for number in range(max(n_rounds, 1)):
        boosting.key = draw(boosting.seed, first + number)
        if boosting.draw_bag:
            boosting.draw_bag(boosting, draw(boosting.key, 0))
        if boosting.is_huber:
            _find_delta(boosting.benches[0])
        if n_rounds and boosting.n_benches > 1:
            task.share(boosting.leader, boosting.work_bench, boosting, boosting.n_benches)
        elif n_rounds:
            boosting.work_bench(boosting.leader, boosting, 0)
        if load_acquire(boosting.failed, 0) or load_acquire(task.stop, 0):
            return 0
        boosting.settle(boosting, losses + 3 * number)
    return 1
