"""Bagged trees, grown as a forest: the rows are ranked once, and a bag is a count for each row."""

from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from fastboost_kernels.growing import Bags, Search, TreeRules

from ..combining.classes import reads_as_numbers
from ..devices import CPU, Backend, to_host
from ..inputs.targets import require_one_output
from ..progress.tasks import Progress
from ..threads import recent_thread_count
from ..trees.members import Origin
from ..trees.model import Trees, join_trees
from ..trees.out_of_bag import absent_rows, checksum
from ..trees.rules import tree_rules
from ..trees.training import (
    Examples,
    Training,
    class_weighted,
    grow_members,
    grow_trees,
    learn_rows,
    read_examples,
)
from .draws import draw_origins, score_bag
from .members import Members


def fit_trees(
    bag: Any,
    tree: Any,
    X: Any,
    y: Any,
    weight: Any,
    earlier: Members | None,
    backend: Backend,
    progress: Progress,
) -> None:
    trees = earlier.trees() if earlier else None
    examples = read_examples(bag, X, y, weight, backend, trees)
    if examples.classes:
        require_one_output(examples.y)
        bag.classes_, bag.n_classes_ = examples.classes[0], len(examples.classes[0])
    training = learn_rows(examples, tree.categorical_features, trees)
    origins, n_threads = earlier.origins() if earlier else [], recent_thread_count(bag.n_jobs)
    shape, weight = examples.source.shape, to_host(examples.weight)
    if new := draw_origins(bag, type(tree), dict(vars(tree)), shape, examples.y, weight, len(origins)):

        def adopt(owner: Any, grown: Trees) -> None:
            all_trees = join_trees([trees, grown]) if trees else grown
            owner._members = Members(shape[1], origins + new[: grown.packed.n_trees], all_trees)

        if backend is CPU and (n_jobs := _count_cluster_jobs()):
            grown = _grow_on_cluster(tree, examples, trees, new, n_jobs, progress)
        else:
            rules, bags = _plan_bagged(tree, examples, training, new)
            grown = grow_members(training, rules, bags, n_threads, progress, adopt)
        adopt(bag, grown)
        if bag.oob_score:
            table = training.rows.table
            absent = absent_rows(bag._members.origins(), table.shape[0], n_threads, checksum(examples.y))
            score_bag(bag, examples.y, *grown.predictors[backend].out_of_bag(table, absent, n_threads))


def _plan_bagged(
    template: Any, examples: Examples, training: Training, origins: list[Origin]
) -> tuple[TreeRules, Bags]:
    """`origins` are those of one fit."""
    sampling, first_columns = origins[0].recipe.sampling, origins[0].columns
    assert sampling
    seeds = np.array([origin.seed for origin in origins], np.int64)
    columns = None if first_columns is None else np.array([origin.columns for origin in origins], np.int32)
    if sampling.replace and template.class_weight is None:
        bags = Bags(seeds, sampling.n_draws, columns=columns)
    else:
        factors = _class_factors(template.class_weight, examples, training)
        bags = Bags(seeds, 0, lambda number: sampling.counts(seeds.item(number)) * factors, columns)
    template.n_features_in_ = training.schema.n_columns
    search = Search.RANDOM if template.splitter == "random" else Search.COARSE
    rules = tree_rules(template, training, search, None if columns is None else columns.shape[1])
    return rules, bags


def _count_cluster_jobs() -> int:
    """How many run at once under joblib's Dask back end. Under any other, 0: threads are quicker here."""
    backend = get_active_backend()[0]
    return backend.effective_n_jobs(-1) if hasattr(backend, "client") else 0


def _grow_on_cluster(
    template: Any,
    examples: Examples,
    earlier: Trees | None,
    origins: list[Origin],
    n_jobs: int,
    progress: Progress,
) -> Trees:
    """Each job ranks the rows for itself, and grows a batch of the trees on one thread."""
    size, columns = -(-len(origins) // n_jobs), earlier.part(0, 0) if earlier else None
    batches = (origins[first : first + size] for first in range(0, len(origins), size))
    jobs = (delayed(_grow_batch)(template, examples, columns, batch) for batch in batches)
    progress.expect(len(origins), "tree", stops=False)
    grown = join_trees(Parallel(n_jobs, batch_size=1)(jobs))
    progress.reach(len(origins))
    return grown


def _grow_batch(template: Any, examples: Examples, earlier: Trees | None, origins: list[Origin]) -> Trees:
    training = learn_rows(examples, template.categorical_features, earlier)
    return grow_trees(training, *_plan_bagged(template, examples, training, origins), n_threads=1)


def _class_factors(class_weight: Any, examples: Examples, training: Training) -> Any:
    if class_weight is None:
        return 1.0
    classes, numbers = examples.classes, np.arange(len(examples.classes[0]))
    if isinstance(class_weight, dict) and reads_as_numbers(class_weight, classes[0]):
        classes = [numbers]
    drawable = examples._replace(classes=classes, y=to_host(training.rows.y).astype(np.intp), weight=None)
    return class_weighted(drawable, class_weight).weight
