// What a round of classic boosting does before and after its trees grow.
#include "../losses.cuh"
#include "team.cuh"

// Selection sampling, by one block. A row is drawn if its ticket is below the number still wanted. Each thread
// guesses that number at the start of its rows, until no guess changes: the first is always right.
KERNEL __launch_bounds__(TEAM_THREADS) draw_bag(Bag bag, i64 seed, i64 round) {
  constexpr int EACH = 16;
  Team team = block_team();
  i64 key = draw(draw(seed, round), 0), wanted = bag.n_in_bag, n = bag.n_training;
  for (i64 start = 0; start < n; start += EACH * team.size) {
    i64 first = start + EACH * team.rank, before = EACH * team.rank * wanted / (n - start);
    int tickets[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k) tickets[k] = first + k < n ? (i64)(uniform(key, first + k) * (n - first - k)) : n;
    unsigned drawn;
    Running counts;
    for (bool has_changed = true; has_changed;) {
      int left = wanted - before;
      drawn = 0;
#pragma unroll
      for (int k = 0; k < EACH; ++k) drawn |= (unsigned)(tickets[k] < left) << k, left -= tickets[k] < left;
      counts = running_sum(team, __popc(drawn));
      has_changed = sum_of(team, first < n && before != counts.through - __popc(drawn));
      before = counts.through - __popc(drawn);
    }
    for (int k = 0; k < EACH && first + k < n; ++k) bag.group[first + k] = drawn >> k & 1 ? IN_BAG : OUT_OF_BAG;
    wanted -= counts.total;
  }
}

KERNEL weigh_bag(Bag bag) {
  FOR_EACH_IN_GRID(row, bag.n_rows) bag.bag_weight[row] = bag.group[row] != IN_BAG ? 0.0 : bag.weight ? bag.weight[row] : 1.0;
}

// Writes the keys and targets of the trees for the outputs from `first` on.
KERNEL aim_trees(Task task, Fit fit, Objective loss, Bag bag, i64 first, i64 seed, i64 round, double max_response, i64* failed) {
  FOR_EACH_IN_GRID(position, task.n_trees * task.n_rows) {
    i64 output = first + position / task.n_rows, row = position % task.n_rows;
    Tree& tree = task.trees[output - first];
    if (!row) tree.seed = draw(seed, round), tree.root_draw = 1 + output;
    Derivatives pair = derivatives_of(fit, loss, output, row);
    if (size_bits(pair.gradient) > bits_of(LARGEST_DERIVATIVE)) *failed = 1, pair = {0.0, 1.0};
    double target = -pair.gradient;
    if (max_response) {
      double hessian = most(most(pair.hessian, fabs(target) / max_response), LEAST_HESSIAN);
      target /= hessian, tree.weight[row] = hessian * (bag.bag_weight ? bag.bag_weight[row] : 1.0);
    }
    tree.y[row] = target;
    if (tree.hessians) tree.hessians[row] = pair.hessian;
  }
}

// For each block of rows, by a warp: the losses and then the weights of the three groups.
KERNEL sum_losses(Fit fit, Objective loss, Bag bag, double* row_losses, double* sums) {
  Team team = warp_team();
  for (i64 block = grid_warp(); block * LOSS_BLOCK_ROWS < bag.n_rows; block += grid_warps()) {
    i64 first = block * LOSS_BLOCK_ROWS;
    int n = least<i64>(bag.n_rows - first, LOSS_BLOCK_ROWS);
    FOR_TEAM(i, n) {
      double total = 0.0;
      for (i64 output = 0; output < loss.n_outputs; ++output) total += loss_of(fit, loss, output, first + i);
      row_losses[first + i] = total;
    }
    for (int place = 0; place < 6; ++place) {
      double sum = !bag.group && place % 3 != IN_BAG ? 0.0 : add_up(team, n, [&](int i) {
        if (bag.group && bag.group[first + i] != place % 3) return 0.0;
        return (bag.weight ? bag.weight[first + i] : 1.0) * (place < 3 ? row_losses[first + i] : 1.0);
      });
      if (!lane()) sums[6 * block + place] = sum;
    }
  }
}
