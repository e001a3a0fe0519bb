// What boosting makes of a leaf. The twin of the refits in cpu/ranks/stages.py, and of AdaBoost's predictions.
#include "tree.cuh"

// The residuals' weighted quantile, by halving the range of their order keys.
DEVICE double quantile_of(Team team, const Task& task, const Span& span, double quantile) {
  i64 *keys = room_for_keys(team, task, span.start, span.n), low = SIZE_BITS, high = -SIZE_BITS, following = SIZE_BITS;
  meet(team);
  FOR_TEAM(i, span.n) {
    i64 key = keys[i] = order_key(bits_of(task.residuals[span.rows[i]] + 0.0));
    low = least(low, key), high = most(high, key);
  }
  low = smallest_of(team, low), high = largest_of(team, high);
  auto weight_through = [&](i64 key) {
    i64 units = 0;
    FOR_TEAM(i, span.n) {
      if (keys[i] <= key) units += span.tree->weight ? most(to_fixed(span.weight(i) * task.weight_scale), 1LL) : 1;
    }
    return (double)sum_of(team, units);
  };
  double target = quantile * weight_through(high);
  while (low < high) {
    i64 middle = low + (i64)(((u64)high - low) / 2);
    if (weight_through(middle) < target) low = middle + 1;
    else high = middle;
  }
  FOR_TEAM(i, span.n) following = keys[i] > low ? least(following, keys[i]) : following;
  following = smallest_of(team, following);
  double value = float_from_bits(order_key(low));
  bool is_tie = weight_through(low) == target && following < INFINITY_BITS;
  return (is_tie ? 0.5 * value + 0.5 * float_from_bits(order_key(following)) : value) + 0.0;
}

SHARED_DEVICE double step_of(Team team, const Task& task, Span span, double mean, double total) {
  double step = mean;
  if (task.refit == NEWTON_REFIT) {
    double curvature = add_up(team, span.n, [&](int i) { return span.tree->hessians[span.rows[i]] * span.weight(i); }) / total;
    step = curvature > FLAT_CURVATURE ? mean / curvature : 0.0;
  } else if (task.refit != MEAN_REFIT && task.delta != infinity()) {
    step = quantile_of(team, task, span, task.refit == HUBER_REFIT ? 0.5 : task.quantile);
    if (task.refit == HUBER_REFIT) {
      step += add_up(team, span.n, [&](int i) {
        return clip(task.residuals[span.rows[i]] - step, -task.delta, task.delta) * (span.weight(i) / total);
      });
    }
  }
  return clip(step * task.step_scale, -task.max_step, task.max_step);
}

DEVICE int likeliest_class(const Task& task, const double* shares) {
  if (task.n_values == 2) return shares[1] > 0.5;
  int label = 0;
  for (int other = 1; other < task.n_values; ++other) label = shares[other] > shares[label] ? other : label;
  return label;
}
