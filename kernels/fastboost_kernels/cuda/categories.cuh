// Categorical splits, by a warp. The twin of cpu/categories.py.
#include "split.cuh"

#define LEVEL_MASK 0xffff

DEVICE i64 key_of_level(const Node& node, const Sums& sums, int level) {
  double mean = (double)node.gradient / (double)node.hessian, weight = sums.hessian;
  double smoothing = CATEGORY_SMOOTHING * ((double)node.hessian / (double)node.n_rows);
  double pull = ((double)sums.gradient - mean * weight) / (weight + smoothing);
  return (order_key(bits_of(pull + 0.0)) & ~(i64)LEVEL_MASK) | level;
}

// A bitonic network. There is room to pad the keys to a power of two.
DEVICE void sort_keys(i64* keys, int n) {
  int size = 2;
  while (size < n) size *= 2;
  for (int i = n + lane(); i < size; i += 32) keys[i] = SIZE_BITS;
  __syncwarp();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap; gap /= 2) {
      for (int pair = lane(); pair < size / 2; pair += 32) {
        int i = 2 * pair - (pair & (gap - 1));
        i64 first = keys[i], second = keys[i + gap];
        if ((first > second) == !(i & run)) keys[i] = second, keys[i + gap] = first;
      }
      __syncwarp();
    }
  }
}

DEVICE void search_levels(const Fit& fit, const Judge& judge, const Cells& cells, int n_levels,
                          int feature, Split& offer) {
  i64* keys = fit.level_keys ? fit.level_keys + grid_warp() * fit.n_level_keys
                             : (i64*)shared_memory() + (threadIdx.x >> 5) * fit.n_level_keys;
  int n_present = 0;
  for (int first = 0; first <= n_levels; first += 32) {
    int level = first + lane();
    Sums sums = level <= n_levels ? cells.of_bin(level) : Sums{0, 0, 0};
    unsigned present = __ballot_sync(ALL_LANES, sums.count > 0);
    if (sums.count) keys[n_present + __popc(present & ((1u << lane()) - 1))] = key_of_level(judge.node, sums, level);
    n_present += __popc(present);
  }
  sort_keys(keys, n_present);
  int run = (n_present + 31) / 32;
  auto level = [&](int k) { return cells.of_bin(keys[lane() * run + k] & LEVEL_MASK); };
  Candidate best = scan_candidates(judge, level, n_present, run, {0, 0, 0});
  if (best.is_winner) {
    double gain = most(best.gain - fit.progress->noise * (n_present - 2), best.gain * CATEGORY_FLOOR);
    offer = {best.gain > 0 ? gain : 0.0, feature, keys[best.number], 0,
             best.left.gradient, best.left.hessian, best.left.count};
  }
  __syncwarp();
}

// Turns a chosen split's last key into its set of levels. Those that the node lacks go with its larger child.
DEVICE void list_levels(const Fit& fit, const Rules& rules, i64 number) {
  const Node& node = fit.nodes[number];
  Split& split = fit.splits[number];
  const Feature& feature = fit.features[split.feature];
  Cells cells = cells_of(fit, node.slot, feature);
  auto goes_left = [&](int level) {
    Sums sums = cells.of_bin(level);
    return sums.count ? key_of_level(node, sums, level) <= split.bin : 2 * split.left_rows > node.n_rows;
  };
  for (int half_word = 0; half_word < (feature.n_bins + 63) / 64 * 2; ++half_word) {
    int level = 32 * half_word + lane();
    unsigned bits =
        __ballot_sync(ALL_LANES, level < feature.n_bins ? goes_left(level) : 2 * split.left_rows > node.n_rows);
    if (lane() == 0) ((unsigned*)words_of(fit, rules, number))[half_word] = bits;
  }
  if (lane() == 0) split.missing_left = goes_left(feature.n_bins);
}
