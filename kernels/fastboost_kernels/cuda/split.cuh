// A warp finds the best split of one node on one feature. The twin of cpu/split.py.
#include "histogram.cuh"

struct Sums {
  i64 gradient, hessian;
  int count;

  DEVICE Sums operator+(const Sums& other) const {
    return {gradient + other.gradient, hessian + other.hessian, count + other.count};
  }
  DEVICE Sums operator-(const Sums& other) const {
    return {gradient - other.gradient, hessian - other.hessian, count - other.count};
  }
};

// One feature's part of a slot.
struct Cells {
  i64* first;
  i64 plane;
  int bins_per_lane;

  DEVICE Sums at(int cell) const { return {first[cell], first[plane + cell], (int)first[2 * plane + cell]}; }
  DEVICE Sums of_bin(int bin) const { return at(cell_of(bin, bins_per_lane)); }
};

DEVICE Cells cells_of(const Fit& fit, i64 slot, const Feature& feature) {
  return {slot_at(fit, slot) + feature.first_cell, fit.n_cells, (int)feature.bins_per_lane};
}

DEVICE void subtract(const Cells& cells, const Cells& sibling, int n_bins) {
  for (int k = 0; k < cells.bins_per_lane && lane() * cells.bins_per_lane + k <= n_bins; ++k) {
    int cell = 32 * k + lane();
    Sums rest = cells.at(cell) - sibling.at(cell);
    cells.first[cell] = rest.gradient, cells.first[cells.plane + cell] = rest.hessian;
    cells.first[2 * cells.plane + cell] = rest.count;
  }
  __syncwarp();
}

// Scores the ways to split one node.
struct Judge {
  const Node& node;
  double gradient, hessian, l2, min_hessian, factor, unsplit;
  int min_rows, max_rows, sign;
  bool is_bounded;

  DEVICE Judge(const Fit& fit, const Rules& rules, const Node& node, int feature)
      : node(node), gradient(node.gradient), hessian(node.hessian), l2(fit.progress->l2),
        min_hessian(fit.progress->min_hessian), min_rows(rules.min_rows), max_rows(node.n_rows - rules.min_rows),
        is_bounded(rules.monotonic) {
    sign = is_bounded ? rules.monotonic[feature] : 0;
    factor = 1.0 / (hessian + 2.0 * l2);
    unsplit = is_bounded ? -node.value * (2.0 * gradient + (hessian + l2) * node.value)
                         : gradient * gradient * (l2 / (hessian + l2)) * factor;
  }

  DEVICE double gain(const Sums& sums) const {
    double left_gradient = sums.gradient, left_hessian = sums.hessian;
    double right_gradient = gradient - left_gradient, right_hessian = hessian - left_hessian;
    if (sums.count < min_rows || sums.count > max_rows || left_hessian < min_hessian || right_hessian < min_hessian) {
      return 0.0;
    }
    double left_curvature = left_hessian + l2, right_curvature = right_hessian + l2;
    if (!is_bounded) {
      double cross = left_gradient * right_curvature - right_gradient * left_curvature;
      return cross * cross / (left_curvature * right_curvature) * factor - unsplit;
    }
    double left = clip((0.0 - left_gradient) / left_curvature, node.lower, node.upper);
    double right = clip((0.0 - right_gradient) / right_curvature, node.lower, node.upper);
    if (!((left < right && sign >= 0) || (left > right && sign <= 0))) return 0.0;
    double left_loss = left * (2.0 * left_gradient + left_curvature * left);
    return 0.0 - (left_loss + right * (2.0 * right_gradient + right_curvature * right)) - unsplit;
  }
};

// Whether this lane has the most gain and, of those that do, the lowest number. Gains are not negative.
DEVICE bool wins(double gain, int number) {
  bool has_most = bits_of(gain) == over_warp<Largest>(bits_of(gain));
  i64 rank = has_most ? -32LL * number - lane() : -SIZE_BITS;
  return rank == over_warp<Largest>(rank);
}

struct Candidate {
  double gain;
  int number;  // the last item on the left; plus the number of items, if `missing` goes left as well
  Sums left;
  bool is_winner;
};

// Each lane's best cut in its run of items. `item(k)` gives the sums of item `lane() * run + k`.
template <class Item>
DEVICE Candidate scan_candidates(const Judge& judge, Item item, int n_items, int run, Sums missing) {
  int first = lane() * run, n_own = least(run, n_items - first);
  Sums own = {0, 0, 0};
  for (int k = 0; k < n_own; ++k) own = own + item(k);
  Sums before = Sums{sum_through_lane(own.gradient), sum_through_lane(own.hessian), sum_through_lane(own.count)} - own;
  Candidate best = {0.0, 0, {0, 0, 0}, false};
  for (int missing_left = 0; missing_left <= (missing.count > 0); ++missing_left) {
    Sums left = missing_left ? before + missing : before;
    for (int k = 0; k < n_own; ++k) {
      left = left + item(k);
      double gain = judge.gain(left);
      if (gain > best.gain) best = {gain, missing_left * n_items + first + k, left, false};
    }
  }
  best.is_winner = wins(best.gain, best.number);
  return best;
}

DEVICE void search_numbers(const Judge& judge, const Cells& cells, int n_bins, int feature, Split& offer) {
  Sums missing = cells.of_bin(n_bins);
  auto bin = [&](int k) { return cells.at(32 * k + lane()); };
  Candidate best = scan_candidates(judge, bin, n_bins, cells.bins_per_lane, missing);
  if (!best.is_winner) return;
  bool missing_left = missing.count ? best.number >= n_bins : 2LL * best.left.count > judge.node.n_rows;
  offer = {best.gain, feature, best.number % n_bins, missing_left,
           best.left.gradient, best.left.hessian, best.left.count};
}
