// Grows one tree in a single cooperative launch, a wave of nodes at a time: the host never waits for a split.
#include "categories.cuh"
#include "constraints.cuh"
#include "planner.cuh"

// The twin of the scaling in cpu/gradients.py. The noise still lacks its divisor.
DEVICE void plant_root(const Fit& fit, const Rules& rules, i64 key) {
  Progress& progress = *fit.progress;
  double rough_gradient = scale_below(float_from_bits(progress.largest_gradient), ROUGH_BITS);
  Derivatives scales = scales_of(fit);
  progress.gradient_scale = scales.gradient, progress.hessian_scale = scales.hessian;
  double ratio = progress.gradient_scale / rough_gradient;
  progress.noise = (double)progress.rough_squares * power_of_two(ROUGH_BITS) * ratio * ratio;
  progress.l2 = rules.l2 * progress.hessian_scale;
  progress.min_hessian = most(1.0, rules.min_hessian * progress.hessian_scale);
  progress.n_nodes = 1;
  Node root = {};
  root.key = key, root.lower = -infinity(), root.upper = infinity();
  root.n_rows = rules.subsample < 1 ? progress.n_drawn : fit.n_training;
  fit.nodes[0] = root;
  build(fit, 0, 0);
  fit.searches[progress.searches++] = {0, NO_SLOT};
}

// Any one feature's cells add up to the root's sums.
DEVICE void total_root(const Fit& fit) {
  Cells cells = cells_of(fit, 0, fit.features[0]);
  Sums own = {0, 0, 0};
  for (int bin = lane(); bin <= fit.features[0].n_bins; bin += 32) own = own + cells.of_bin(bin);
  i64 gradient = over_warp<Sum>(own.gradient), hessian = over_warp<Sum>(own.hessian);
  if (lane()) return;
  Node& root = fit.nodes[0];
  root.gradient = gradient, root.hessian = hessian;
  root.value = hessian >= fit.progress->min_hessian ? (double)-gradient / ((double)hessian + fit.progress->l2) : 0.0;
  fit.progress->noise /= (double)(hessian + 1);
}

DEVICE void search_features(const Fit& fit, const Rules& rules, int n_searches) {
  for (i64 item = grid_warp(); item < n_searches * fit.n_features; item += grid_warps()) {
    const Entry entry = fit.searches[item / fit.n_features];
    const int number = item % fit.n_features;
    const Node& node = fit.nodes[entry.node];
    const Feature& feature = fit.features[number];
    Cells cells = cells_of(fit, node.slot, feature);
    if (entry.offset != NO_SLOT) subtract(cells, cells_of(fit, entry.offset, feature), feature.n_bins);
    if (rules.max_leaves == 1 || !rules.n_features || (fit.allowed && !fit.allowed[item])) {
      if (lane() == 0) fit.offers[item].gain = 0.0;
    } else if (feature.is_categorical) {
      search_levels(fit, Judge(fit, rules, node, number), cells, feature.n_bins, number, fit.offers[item]);
    } else {
      search_numbers(Judge(fit, rules, node, number), cells, feature.n_bins, number, fit.offers[item]);
    }
  }
}

DEVICE void add_children(const Fit& fit, const Rules& rules, i64 number, const Split& split) {
  const Node node = fit.nodes[number];
  i64 left = add_atomically(&fit.progress->n_nodes, 2);
  bool is_pending = false;
  for (int side = 0; side < 2; ++side) {
    Node child = {};
    child.parent = number, child.depth = node.depth + 1, child.key = draw(node.key, side);
    child.lower = node.lower, child.upper = node.upper;
    child.gradient = side ? node.gradient - split.left_gradient : split.left_gradient;
    child.hessian = side ? node.hessian - split.left_hessian : split.left_hessian;
    child.n_rows = side ? node.n_rows - split.left_rows : split.left_rows;
    child.start = node.start + side * split.left_rows;
    child.value = clip((double)-child.gradient / ((double)child.hessian + fit.progress->l2), node.lower, node.upper);
    is_pending |= can_split(fit, rules, child);
    fit.nodes[left + side] = child;
    fit.priorities[left + side] = 0.0;
  }
  fit.splits[number] = split;
  fit.nodes[number].left = left, fit.nodes[number].is_kept = !fit.is_capped;
  fit.nodes[number].state = is_pending ? PENDING : SETTLED;
  double above = node.depth ? fit.priorities[node.parent] : 0.0;
  fit.priorities[number] = above > 0 ? least(above, split.gain) : split.gain;
  separate_children(fit, rules, number);
}

DEVICE void choose_splits(const Fit& fit, const Rules& rules, int n_searches) {
  for (int search = grid_warp(); search < n_searches; search += grid_warps()) {
    const Split* offers = fit.offers + search * fit.n_features;
    double gain = 0.0;
    int best = 0;
    for (int feature = lane(); feature < fit.n_features; feature += 32) {
      if (offers[feature].gain > gain) gain = offers[feature].gain, best = feature;
    }
    i64 number = fit.searches[search].node;
    bool is_chosen = wins(gain, best) && gain > 0;
    if (is_chosen) add_children(fit, rules, number, offers[best]);
    __syncwarp();
    if (__ballot_sync(ALL_LANES, is_chosen && fit.features[best].is_categorical)) list_levels(fit, rules, number);
  }
}

KERNEL __launch_bounds__(THREADS, 1) grow(Fit fit, Rules rules, i64 round, i64 output) {
  Progress& progress = *fit.progress;
  if (grid_thread() == 0) plant_root(fit, rules, draw_of_round(rules, round, 1 + output));
  if (!is_finite(progress)) return;
  for (bool is_root = true;; is_root = false) {
    meet_grid(&progress.arrived);
    const i64 builds = progress.builds;
    const int n_searches = progress.searches;
    if (!builds) break;
    partition_rows(fit, rules, progress.partitions);
    clear_slots(fit, n_entries(builds));
    allow_features(fit, rules, n_searches);
    meet_grid(&progress.arrived);
    build_histograms(fit, rules, builds);
    meet_grid(&progress.arrived);
    if (is_root) {
      if (grid_warp() == 0) total_root(fit);
      meet_grid(&progress.arrived);
    }
    search_features(fit, rules, n_searches);
    meet_grid(&progress.arrived);
    choose_splits(fit, rules, n_searches);
    meet_grid(&progress.arrived);
    if (blockIdx.x == 0) plan_wave(fit, rules);
  }
  double unit = least(progress.hessian_scale / progress.gradient_scale, power_of_two(1023));
  FOR_EACH_IN_GRID(number, progress.n_nodes) {
    double step = rules.learning_rate * (fit.nodes[number].value * unit);
    fit.nodes[number].value = clip(step, -rules.max_step, rules.max_step);
  }
}
