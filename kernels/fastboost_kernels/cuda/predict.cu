// A thread takes a row through all trees, several at once, and adds their leaves in order.
//
// The row waits in shared memory as float32. Rounding keeps order, so that decides every numeric split except
// where the value and the threshold round to the same number; only then are the float64s read.
#include "reading.cuh"

#define TREES_IN_FLIGHT 4

struct alignas(8) Step {
  float threshold;  // NaN if categorical; infinite in a leaf
  unsigned packed;  // the distance to the left child, above the used column; 0 in a leaf
};

__device__ __noinline__ bool goes_right(const Walker& forest, const DeviceTable& table, i64 row, i64 node,
                                        int column, float x) {
  if (x != x) return !forest.missing_left[node];
  i64 first_word = forest.category_start[node], n_words = forest.category_start[node + 1] - first_word;
  if (!n_words) return read_value(table, row, column) > forest.threshold[node];
  double level = x < 16777216.f ? x : read_value(table, row, column);
  if (level < 0 || level >= 64 * n_words) return !forest.missing_left[node];
  return ~forest.category_words[first_word + ((i64)level >> 6)] >> ((i64)level & 63) & 1;
}

template <class Cache>
DEVICE double add_trees(const Walker& forest, const DeviceTable& table, i64 row, Cache value_of, i64 output,
                        double total) {
  const Step* steps = (const Step*)forest.steps;
  const int column_bits = forest.column_bits, column_mask = (1u << column_bits) - 1;
  const int last = forest.term_start[output + 1] - 1;
  for (int term = forest.term_start[output]; term <= last; term += TREES_IN_FLIGHT) {
    unsigned nodes[TREES_IN_FLIGHT], moving;
#pragma unroll
    for (int k = 0; k < TREES_IN_FLIGHT; ++k) nodes[k] = forest.terms[2 * least(term + k, last)];
    do {
      Step taken[TREES_IN_FLIGHT];
      float xs[TREES_IN_FLIGHT];
      bool is_clear = true;
      moving = 0;
#pragma unroll
      for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
        taken[k] = steps[nodes[k]];
        xs[k] = value_of(taken[k].packed & column_mask);
        is_clear &= xs[k] < taken[k].threshold || xs[k] > taken[k].threshold;
        moving |= taken[k].packed;
      }
#pragma unroll
      for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
        if (!is_clear && taken[k].packed && !(xs[k] < taken[k].threshold || xs[k] > taken[k].threshold)) {
          nodes[k] += goes_right(forest, table, row, nodes[k], taken[k].packed & column_mask, xs[k]);
        }
        nodes[k] += (taken[k].packed >> column_bits) + (xs[k] > taken[k].threshold);
      }
    } while (moving);
#pragma unroll
    for (int k = 0; k < TREES_IN_FLIGHT; ++k) {
      if (term + k <= last) total += forest.value[nodes[k] * forest.leaf_width + forest.terms[2 * (term + k) + 1]];
    }
  }
  return total;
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

DEVICE void predict_rows(const Walker& forest, const DeviceTable& table, const double* start, i64 start_stride,
                         i64 link, double* out, float* cache) {
  const int stride = blockDim.x, n_columns = forest.n_outputs + (link == LOGISTIC_LINK);
  cache += threadIdx.x;
  auto value_of = [&](int column) { return cache[column * stride]; };
  FOR_EACH_IN_GRID(row, table.n_rows) {
    for (int column = 0; column < forest.n_used; ++column) {
      cache[column * stride] = (float)read_value(table, row, column);
    }
    double* own = out + row * n_columns;
    for (i64 k = 0; k < forest.n_outputs; ++k) {
      own[k] = add_trees(forest, table, row, value_of, k, start[row * start_stride + k]);
    }
    apply_link(link, own, n_columns);
  }
}

// `spill` stands in for shared memory when the model uses too many columns.
KERNEL predict(const __grid_constant__ Walker forest, const __grid_constant__ DeviceTable table, const double* start,
               i64 start_stride, i64 link, double* out, float* spill) {
  if (spill) predict_rows(forest, table, start, start_stride, link, out,
                          spill + blockIdx.x * forest.n_used * blockDim.x);
  else predict_rows(forest, table, start, start_stride, link, out, (float*)shared_memory());
}
