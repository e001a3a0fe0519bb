// Draws rows with replacement, as a count for each row.
#include "tree.cuh"

// A draw is a place below the total weight, and picks the first row whose `cumulative` is above it; without one,
// rows are equally likely. Row r is counted in its tree's zeroed weights, at `places[r]` if they are reordered.
KERNEL count_draws(const i64* seeds, i64 n_trees, i64 n_draws, i64 n_rows, const i64* cumulative, const int* places,
                   double* counts) {
  FOR_EACH_IN_GRID(i, n_trees * n_draws) {
    i64 tree = i / n_draws, total = cumulative ? cumulative[n_rows - 1] : n_rows;
    i64 place = uniform(draw(seeds[tree], BAG_DRAW), i % n_draws) * total;
    i64 row = cumulative ? count_below(n_rows, [&](int row) { return cumulative[row] <= place; }) : place;
    atomicAdd(counts + tree * n_rows + (places ? places[row] : row), 1.0);
  }
}
