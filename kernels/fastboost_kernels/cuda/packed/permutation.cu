// The rise in a tree's error when a column is shuffled. The twin of cpu/packed/permutation.py.
#include "nodes.cuh"

DEVICE double square(double x) { return x * x; }

DEVICE double loss_at(const Trees& trees, const Shuffle& shuffle, PackedNode leaf, const double* y, i64 stride) {
  if (!trees.has_vectors) return square(leaf.number - (*y + (trees.n_values == 1 && shuffle.class_start)));
  if (leaf.link < 0) return 2.0 * (~leaf.link != *y);
  const double* values = vector_of(trees, shuffle.tree, leaf.link);
  double total = 0.0;
  for (i64 output = 0; output < shuffle.n_outputs; ++output) {
    const double truth = y[output * stride];
    if (!shuffle.class_start) total += square(values[output] - truth);
    else for (i64 first = shuffle.class_start[output], k = first; k < shuffle.class_start[output + 1]; ++k) {
      total += square(values[k] - (k - first == truth));
    }
  }
  return total / shuffle.n_outputs;
}

// The leaf below `at` of a row whose `shuffled` column is the donor's.
DEVICE PackedNode leaf_below(const Descent& descent, const DeviceTable& table, const Trees& trees, i64 tree, i64 at,
                             i64 row, int shuffled, i64 donor) {
  PackedNode node;
  while ((node = node_at(trees, at)).column >= 0) {
    int column = column_in(descent, ((const Step*)descent.steps)[at]);
    at = child_of(trees, tree, node, read_value(table, column == shuffled ? donor : row, column));
  }
  return node;
}

// The descent's rows are places in `shuffle.rows`. `rises` is (n_used, places) and starts as zeros. Only the
// first split where the donor turns a row off its path counts, so no rise at all is written as minus zero.
KERNEL run_trials(const Descent descent, const DeviceTable table, const Trees trees, const Shuffle shuffle, double* rises) {
  const i64 tree = shuffle.tree, root = trees.tree_start[tree];
  FOR_EACH_IN_GRID(i, descent.n_rows) {
    const i64 place = descent.first_row + i, row = shuffle.rows[place];
    const double* y = shuffle.y + row;
    const double before = loss_at(trees, shuffle, leaf_below(descent, table, trees, tree, root, row, -1, row), y, table.n_rows);
    PackedNode node;
    for (i64 at = root; (node = node_at(trees, at)).column >= 0;) {
      const int column = column_in(descent, ((const Step*)descent.steps)[at]);
      const i64 further = place + 1 + ((draw(shuffle.key, shuffle.used[column]) >> 32) * (shuffle.n_rows - 1) >> 31);
      const i64 donor = shuffle.rows[further < shuffle.n_rows ? further : further - shuffle.n_rows];
      const i64 other = child_of(trees, tree, node, read_value(table, donor, column));
      double* own = rises + column * descent.n_rows + i;
      at = child_of(trees, tree, node, read_value(table, row, column));
      if (other == at || bits_of(*own)) continue;
      double after = loss_at(trees, shuffle, leaf_below(descent, table, trees, tree, other, row, column, donor), y, table.n_rows);
      double rise = (after - before) * (shuffle.weight ? shuffle.weight[row] : 1.0);
      *own = rise == 0 ? -0.0 : rise;
    }
  }
}

// A warp adds a column's rises one by one, in the CPU's order.
KERNEL add_rises(const double* rises, i64 n_columns, i64 n_places, double* totals) {
  for (i64 column = grid_warp(); column < n_columns; column += grid_warps()) {
    double total = totals[column];
    for (i64 first = 0; first < n_places; first += 32) {
      double rise = first + lane() < n_places ? rises[column * n_places + first + lane()] : 0.0;
      for (unsigned left = __ballot_sync(ALL_LANES, rise != 0); left; left &= left - 1) {
        total += __shfl_sync(ALL_LANES, rise, __ffs(left) - 1);
      }
    }
    __syncwarp();
    if (lane() == 0) totals[column] = total;
  }
}
