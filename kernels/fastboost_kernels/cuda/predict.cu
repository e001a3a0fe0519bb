// A thread takes a row through all trees of a `Forest`, and adds their leaves in order.
#include "descent.cuh"

DEVICE bool goes_right(const Walker& forest, const DeviceTable& table, i64 row, i64 node, int column, float x) {
  if (x != x) return !forest.missing_left[node];
  i64 first_word = forest.category_start[node], n_words = forest.category_start[node + 1] - first_word;
  if (!n_words) return read_value(table, row, column) > forest.threshold[node];
  double level = x < 16777216.f ? x : read_value(table, row, column);
  if (level < 0 || level >= 64 * n_words) return !forest.missing_left[node];
  return ~forest.category_words[first_word + ((i64)level >> 6)] >> ((i64)level & 63) & 1;
}

__device__ __noinline__ unsigned next_node(const Walker& forest, const DeviceTable& table, i64 row, unsigned node,
                                           int column, float x) {
  return forest.child[node] + goes_right(forest, table, row, node, column, x);
}

DEVICE void find_leaves(const Descent& descent, const DeviceTable& table, const Walker& forest, i64 row,
                        const float* cache, unsigned (&nodes)[TREES_IN_FLIGHT]) {
  descend(descent, cache, nodes, [&](int k, int column, float x) { return next_node(forest, table, row, nodes[k], column, x); });
}

// The twin of the links in cpu/predict_blocks.py. The logistic is a softmax of zero and the score.
DEVICE void apply_link(i64 link, double* out, i64 n_columns) {
  if (link == LOGISTIC_LINK) out[1] = out[0], out[0] = 0.0;
  for (i64 k = 0; link == EXP_LINK && k < n_columns; ++k) out[k] = plain_exp(out[k]);
  if (link == RAW_LINK || link == EXP_LINK) return;
  double top = out[0], total = 0.0;
  for (i64 k = 1; k < n_columns; ++k) top = most(top, out[k]);
  for (i64 k = 0; k < n_columns; ++k) total += out[k] = plain_exp(out[k] == top ? 0.0 : out[k] - top);
  for (i64 k = 0; k < n_columns; ++k) out[k] /= total;
}

KERNEL link_scores(const double* raw, i64 n_rows, i64 n_outputs, i64 link, double* out) {
  const i64 n_columns = n_outputs + (link == LOGISTIC_LINK);
  FOR_EACH_IN_GRID(row, n_rows) {
    for (i64 k = 0; k < n_outputs; ++k) out[row * n_columns + k] = raw[row * n_outputs + k];
    apply_link(link, out + row * n_columns, n_columns);
  }
}

KERNEL predict(const __grid_constant__ Descent descent, const __grid_constant__ DeviceTable table,
               const __grid_constant__ Walker forest, const double* start, i64 start_stride, i64 link, double* out) {
  const int n_columns = forest.n_outputs + (link == LOGISTIC_LINK);
  for_each_row(descent, table, [&](i64, i64 row, const float* cache) {
    for (int output = 0; output < forest.n_outputs; ++output) {
      double total = start[row * start_stride + output];
      const int last = forest.term_start[output + 1] - 1;
      for (int term = forest.term_start[output]; term <= last; term += TREES_IN_FLIGHT) {
        unsigned nodes[TREES_IN_FLIGHT];
        FOR_EACH_IN_FLIGHT(k) nodes[k] = forest.terms[2 * least(term + k, last)];
        find_leaves(descent, table, forest, row, cache, nodes);
        FOR_EACH_IN_FLIGHT(k) {
          if (term + k <= last) total += forest.value[nodes[k] * forest.leaf_width + forest.terms[2 * (term + k) + 1]];
        }
      }
      out[row * n_columns + output] = total;
    }
    apply_link(link, out + row * n_columns, n_columns);
  });
}

// `values` has a row for each tree from `first` to `last`, whose leaves hold one number.
KERNEL write_values(const __grid_constant__ Descent descent, const __grid_constant__ DeviceTable table,
                    const __grid_constant__ Walker forest, i64 first, i64 last, double* values) {
  for_each_row(descent, table, [&](i64 place, i64 row, const float* cache) {
    for (i64 tree = first; tree <= last; tree += TREES_IN_FLIGHT) {
      unsigned nodes[TREES_IN_FLIGHT];
      FOR_EACH_IN_FLIGHT(k) nodes[k] = forest.tree_start[least(tree + k, last)];
      find_leaves(descent, table, forest, row, cache, nodes);
      FOR_EACH_IN_FLIGHT(k) {
        if (tree + k <= last) values[(tree + k - first) * descent.n_rows + place] = forest.value[nodes[k]];
      }
    }
  });
}
