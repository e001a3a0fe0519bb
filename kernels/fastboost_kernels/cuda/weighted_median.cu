// The twin of cpu/weighted_median.py: a range is halved, and each new end moved in to a prediction.
#include "arithmetic.cuh"

DEVICE double median(const double* values, i64 stride, const i64* says, i64 count) {
  double low = infinity(), high = -infinity();
  i64 total = 0;
  for (i64 learner = 0; learner < count; ++learner) {
    low = least(low, values[learner * stride]), high = most(high, values[learner * stride]);
    total += says[learner];
  }
  while (low < high) {
    double middle = low * 0.5 + high * 0.5, below = low, above = high;
    if (!(middle > low && middle < high)) middle = low;
    i64 say = 0;
    for (i64 learner = 0; learner < count; ++learner) {
      double value = values[learner * stride];
      if (value <= middle) say += says[learner], below = most(below, value);
      else above = least(above, value);
    }
    if (say + say >= total) high = below;
    else low = above;
  }
  return low + 0.0;  // the CPU's trees are added to zero, which leaves no minus zero
}

// `values` is (n_learners, n_rows). Output k is the median of the first `first_count + k` learners.
KERNEL take_medians(const double* values, i64 n_rows, const i64* says, i64 first_count, i64 n_outputs, double* out) {
  FOR_EACH_IN_GRID(row, n_rows) {
    for (i64 k = 0; k < n_outputs; ++k) out[row * n_outputs + k] = median(values + row, n_rows, says, first_count + k);
  }
}
