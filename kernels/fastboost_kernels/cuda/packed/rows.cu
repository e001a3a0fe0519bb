// Takes rows through packed trees, and adds their leaves' values in order or writes the leaves down.
#include "nodes.cuh"

KERNEL mark_columns(const Trees trees, unsigned char* is_used) {
  FOR_EACH_IN_GRID(at, trees.tree_start[trees.n_trees]) {
    int column = node_at(trees, at).column;
    if (column >= 0) is_used[column >> COLUMN_SHIFT] = 1;
  }
}

// `places` are the columns' among those used. A child too far away for a step is found from the node itself.
KERNEL write_steps(const Descent descent, const Trees trees, const i64* places) {
  FOR_EACH_IN_GRID(at, trees.tree_start[trees.n_trees]) {
    const PackedNode node = node_at(trees, at);
    Step step = {__uint_as_float(0x7f800000), 0};
    if (node.column >= 0) {
      i64 tree = 0;
      for (i64 size = trees.n_trees; size > 1; size -= size >> 1) {
        if (trees.tree_start[tree + (size >> 1)] <= at) tree += size >> 1;
      }
      i64 distance = trees.tree_start[tree] + node.link - at;
      bool is_plain = !(node.column & CATEGORICAL) && !(distance >> (32 - descent.column_bits));
      step.threshold = is_plain ? (float)node.number : __uint_as_float(0x7fc00000);
      step.packed = (is_plain ? distance : 1) << descent.column_bits | places[node.column >> COLUMN_SHIFT];
    }
    ((Step*)descent.steps)[at] = step;
  }
}

__device__ __noinline__ unsigned next_node(const Trees& trees, const DeviceTable& table, i64 row, int tree, unsigned node,
                                           int column, float x) {
  return child_of(trees, tree, node_at(trees, node), x != x ? x : read_value(table, row, column));
}

// Of trees `first` on. The last tree stands in for any past it.
DEVICE void find_leaves(const Descent& descent, const DeviceTable& table, const Trees& trees, i64 row, const float* cache,
                        int first, int last, unsigned (&nodes)[TREES_IN_FLIGHT]) {
  FOR_EACH_IN_FLIGHT(k) nodes[k] = trees.tree_start[least(first + k, last)];
  descend(descent, cache, nodes, [&](int k, int column, float x) {
    return next_node(trees, table, row, least(first + k, last), nodes[k], column, x);
  });
}

// `leaves` is (n_trees, n_rows).
KERNEL write_leaves(const __grid_constant__ Descent descent, const __grid_constant__ DeviceTable table,
                    const __grid_constant__ Trees trees, i64 first, i64 last, int* leaves) {
  for_each_row(descent, table, [&](i64 place, i64 row, const float* cache) {
    for (int tree = first; tree <= last; tree += TREES_IN_FLIGHT) {
      unsigned nodes[TREES_IN_FLIGHT];
      find_leaves(descent, table, trees, row, cache, tree, last, nodes);
      FOR_EACH_IN_FLIGHT(k) {
        if (tree + k <= last) leaves[(tree + k) * descent.n_rows + place] = nodes[k] - trees.tree_start[tree + k];
      }
    }
  });
}

// `sums` is (n_values, n_rows). Of two classes, only class 1's shares are added. If `absent` is set, a tree
// adds only to its absent rows, and they are counted.
KERNEL add_values(const __grid_constant__ Descent descent, const __grid_constant__ DeviceTable table,
                  const __grid_constant__ Trees trees, i64 first, i64 last, double scale, const unsigned char* absent,
                  i64* counts, double* sums) {
  const i64 n_rows = descent.n_rows;
  for_each_row(descent, table, [&](i64, i64 row, const float* cache) {
    double* own = sums + (trees.n_values - 1) * n_rows + row;
    double total = *own;
    int count = 0;
    for (int tree = first; tree <= last; tree += TREES_IN_FLIGHT) {
      unsigned nodes[TREES_IN_FLIGHT];
      PackedNode leaves[TREES_IN_FLIGHT];
      bool adds[TREES_IN_FLIGHT];
      find_leaves(descent, table, trees, row, cache, tree, last, nodes);
      FOR_EACH_IN_FLIGHT(k) {
        leaves[k] = node_at(trees, nodes[k]);
        adds[k] = tree + k <= last && (!absent || absent[(tree + k) * ((n_rows + 7) >> 3) + (row >> 3)] >> (row & 7) & 1);
      }
      FOR_EACH_IN_FLIGHT(k) count += adds[k];
      if (!trees.has_vectors) {
        FOR_EACH_IN_FLIGHT(k) if (adds[k]) total += scale * leaves[k].number;
        continue;
      }
      const double* vectors[TREES_IN_FLIGHT];
      FOR_EACH_IN_FLIGHT(k) vectors[k] = adds[k] && leaves[k].link >= 0 ? vector_of(trees, tree + k, leaves[k].link) : nullptr;
      for (int j = 0; j < trees.n_values; ++j) {
        double sum = sums[j * n_rows + row];
        FOR_EACH_IN_FLIGHT(k) sum += scale * (vectors[k] ? vectors[k][j] : adds[k] && ~leaves[k].link == j);
        sums[j * n_rows + row] = sum;
      }
    }
    if (!trees.has_vectors) *own = total;
    if (absent) counts[row] += count;
  });
}
