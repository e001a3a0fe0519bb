// Nodes, their rows and their lists of work.
#include "arithmetic.cuh"

DEVICE int code_of(const Feature& feature, i64 row) {
  return feature.is_wide ? ((const unsigned short*)feature.codes)[row] : feature.codes[row];
}

DEVICE const i64* words_of(const Fit& fit, const Rules& rules, i64 number) {
  return fit.words + number * rules.n_words;
}

// A split, small enough to hold in registers.
struct Router {
  int missing_bin, last_left, missing_right;
  const unsigned* levels;  // null if numeric

  DEVICE bool goes_right(int bin) const {
    if (bin == missing_bin) return missing_right;
    return levels ? ~levels[bin >> 5] >> (bin & 31) & 1 : bin > last_left;
  }
};

DEVICE Router router_of(const Fit& fit, const Rules& rules, i64 number) {
  const Split& split = fit.splits[number];
  const Feature& feature = fit.features[split.feature];
  return {(int)feature.n_bins, (int)split.bin, !split.missing_left,
          feature.is_categorical ? (const unsigned*)words_of(fit, rules, number) : nullptr};
}

// Null stands for all training rows in order.
DEVICE int* rows_of(const Fit& fit, const Rules& rules, const Node& node) {
  if (node.depth == 0 && rules.subsample >= 1) return nullptr;
  return fit.rows + (node.depth & 1) * fit.n_training + node.start;
}

DEVICE bool is_finite(const Progress& progress) {
  return most(progress.largest_gradient, progress.largest_hessian) <= bits_of(LARGEST_DERIVATIVE);
}

DEVICE bool can_split(const Fit& fit, const Rules& rules, const Node& node) {
  return node.depth < rules.max_depth && node.n_rows >= 2 * rules.min_rows &&
         node.hessian >= 2 * fit.progress->min_hessian;
}

// Under a monotonic split, neither child's descendants may cross the middle of the two values.
DEVICE void separate_children(const Fit& fit, const Rules& rules, i64 number) {
  int sign = rules.monotonic ? rules.monotonic[fit.splits[number].feature] : 0;
  if (!sign) return;
  Node &low = fit.nodes[fit.nodes[number].left + (sign < 0)], &high = fit.nodes[fit.nodes[number].left + (sign > 0)];
  low.upper = high.lower = 0.5 * (low.value + high.value);
}

DEVICE int n_entries(i64 counter) { return counter >> ENTRY_SHIFT; }
DEVICE i64 cost_of(i64 counter) { return counter & ((1LL << ENTRY_SHIFT) - 1); }

// One atomic gives both the place and the cost before it, so a list's offsets ascend without a scan.
DEVICE void append(Entry* list, i64* counter, i64 node, i64 cost) {
  i64 before = add_atomically(counter, (1LL << ENTRY_SHIFT) + cost);
  list[n_entries(before)] = {node, cost_of(before)};
}

// The entry that covers this much of the list's cost. Lanes look together: each look costs a trip to memory.
DEVICE int entry_at(const Entry* list, int n, i64 offset) {
  int first = 0;
  while (n > 1) {
    int step = (n + 31) >> 5;
    bool is_before = lane() * step < n && list[first + lane() * step].offset <= offset;
    int skipped = (__popc(__ballot_sync(ALL_LANES, is_before)) - 1) * step;
    first += skipped;
    n = least(step, n - skipped);
  }
  return first;
}
