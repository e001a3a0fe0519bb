// Prunes grown trees, and writes them out packed. The twin of cpu/ranks/pruning.py and export.py.
#include "tree.cuh"

// The squared error, or Brier score, of a node's values on one row.
DEVICE double loss_on(const Task& task, const Branch& node, i64 row) {
  const double *values = node.values + 1, *y = task.trees[node.tree].y + row;
  double loss = 0.0;
  for (int k = 0; task.class_start && k < task.n_values; ++k) loss += values[k] * values[k];
  for (int output = 0; output < task.n_outputs; ++output, y += task.n_rows) {
    loss += task.class_start ? 1 - 2 * values[task.class_start[output] + (i64)*y] : (*y - values[output]) * (*y - values[output]);
  }
  return loss * (task.row_weight ? task.row_weight[row] : 1.0);
}

// `add_up` for every node at once, over the rows that its tree has not seen: a pass for the scale, and one to sum.
KERNEL sum_unseen(Task task, Listing out, i64 is_scaled) {
  FOR_EACH_IN_GRID(position, task.n_trees * task.n_rows) {
    i64 tree = position / task.n_rows, row = position % task.n_rows;
    if (!task.trees[tree].weight || task.trees[tree].weight[row] > 0) continue;
    walk(task, tree, row, [&](int number) {
      Unseen& sum = out.unseen[number];
      double loss = loss_on(task, nodes_of(task)[number], row);
      if (is_scaled) add_atomically(&sum.total, to_fixed(loss * scale_for_sum(sum.largest, sum.n_rows)));
      else add_atomically(&sum.n_rows, 1), Largest::into(&sum.largest, size_bits(loss));
    });
  }
}

// Once its subtrees are settled. A node's gain becomes what its subtree saves, net of `ccp_alpha` for each split.
DEVICE void prune(const Task& task, const Listing& out, int number) {
  Branch &node = nodes_of(task)[number], *children = nodes_of(task) + node.left;
  if (task.ccp_alpha) {
    double saved = node.is_split ? node.gain * PRUNING_SLACK - task.ccp_alpha + children[0].gain + children[1].gain : 0.0;
    node.gain = most(saved, 0.0), node.is_split = saved > 0;
  }
  if (Unseen* unseen = out.unseen) {
    double own = scaled_back(unseen[number].total, unseen[number].largest, unseen[number].n_rows);
    double split = node.is_split ? unseen[node.left].least + unseen[node.left + 1].least : own;
    unseen[number].least = least(own, split), node.is_split = split < own;
  }
  node.n_splits = node.is_split ? 1 + children[0].n_splits + children[1].n_splits : 0;
}

// A thread climbs from each leaf. Of two siblings, the later goes on to their parent.
KERNEL count_splits(Task task, Listing out) {
  Branch* nodes = nodes_of(task);
  FOR_EACH_IN_GRID(leaf, out.n_nodes) {
    if (nodes[leaf].left) continue;
    for (int number = leaf;;) {
      prune(task, out, number);
      if (nodes[number].parent < 0) {
        out.tree_start[1 + number] = 2 * nodes[number].n_splits + 1;
        break;
      }
      __threadfence();
      if (!atomicAdd(&nodes[number = nodes[number].parent].n_arrived, 1)) break;
      __threadfence();
    }
  }
}

DEVICE i64* counts_of(const Listing& out, int kind) { return out.counts + kind * (out.n_nodes + 1); }
DEVICE i64 counted(const Listing& out, int kind, i64 place) { return counts_of(out, kind)[place] - counts_of(out, kind)[0]; }

DEVICE int set_size(const Branch& node) {
  return node.is_split && node.column & CATEGORICAL ? 1 + most(node.set[0], -node.set[0]) : 0;
}

// How many splits come before a node, depth first with the smaller child first; or -1 if it was pruned away.
DEVICE int splits_before(const Task& task, int number) {
  const Branch* nodes = nodes_of(task);
  int count = 0;
  for (int parent; (parent = nodes[number].parent) >= 0; number = parent) {
    if (!nodes[parent].is_split) return -1;
    int left = nodes[parent].left, first = left + (rows_of(task, left) >= rows_of(task, left + 1));
    count += number == first ? 1 : 1 + nodes[first].n_splits;
  }
  return count;
}

// Each split lists its two children. `n_arrived` is left as the split's link.
KERNEL list_nodes(Task task, Listing out) {
  auto list = [&](int number, i64 place) {
    const Branch& node = nodes_of(task)[number];
    bool has_details = !node.is_split && node.label < 0;
    out.listed[place++] = number;
    counts_of(out, LEAVES)[place] = !node.is_split, counts_of(out, DETAILS)[place] = has_details;
    counts_of(out, SETS)[place] = set_size(node), counts_of(out, POINTS)[place] = has_details ? node.n_points : 0;
  };
  FOR_EACH_IN_GRID(number, out.n_nodes) {
    Branch& node = nodes_of(task)[number];
    if (node.parent < 0) list(number, out.tree_start[number]);
    if (!node.is_split || (node.n_arrived = 1 + 2 * splits_before(task, number)) < 0) continue;
    for (int side = 0; side < 2; ++side) list(node.left + side, out.tree_start[node.tree] + node.n_arrived + side);
  }
}

template <class T> DEVICE void copy_items(T* to, const T* from, i64 n) {
  for (i64 i = 0; i < n; ++i) to[i] = from[i];
}

KERNEL write_nodes(Task task, Listing out) {
  FOR_EACH_IN_GRID(place, out.tree_start[task.n_trees]) {
    const Branch& node = nodes_of(task)[out.listed[place]];
    i64 root = out.tree_start[node.tree], n_leaves = counted(out, LEAVES, place), n_details = counted(out, DETAILS, place);
    double& number = out.nodes[2 * place];
    int &column = ((int*)&number)[2], &link = ((int*)&number)[3];
    if (node.is_split) {
      number = set_size(node) ? counted(out, SETS, place) - counted(out, SETS, root) : node.threshold;
      column = node.column, link = node.n_arrived;
      copy_items(out.sets + counted(out, SETS, place), node.set, set_size(node));
      if (task.keeps_inner) copy_items(out.inner + (place - n_leaves) * (task.n_values + 1), node.values, task.n_values + 1);
      continue;
    }
    number = node.number, column = node.start - node.stop, out.weight[n_leaves] = node.weight;
    link = node.label < 0 ? n_details - counted(out, DETAILS, root) : ~node.label;
    if (task.is_walked) out.steps[place] = node.step;
    if (node.label >= 0) continue;
    copy_items(out.details + n_details * out.detail_width, node.values, out.detail_width);
    copy_items(out.points + counted(out, POINTS, place), node.points, node.n_points);
    if (task.n_points) out.point_counts[n_details] = node.n_points;
  }
}

// Adds each tree's steps to a row of `scores`.
KERNEL add_steps(Task task, double rate, double* scores) {
  FOR_EACH_IN_GRID(position, task.n_trees * task.n_rows) {
    scores[position] += rate * walk(task, position / task.n_rows, position % task.n_rows, [](int) {}).step;
  }
}
