// Weighted quantiles of the targets in each row's leaves, a warp to a row. The twin of cpu/packed/quantiles.py.
#include "nodes.cuh"

// Lists the row's targets as keys, with their weights, and returns their number.
DEVICE i64 collect(const Trees& trees, const Points& points, const int* leaves, i64 stride, i64* keys, i64* weights) {
  i64 count = 0;
  for (i64 first = 0; first < trees.n_trees; first += 32) {
    i64 tree = first + lane(), start = 0, size = 0;
    PackedNode leaf = {};
    if (tree < trees.n_trees) {
      leaf = node_at(trees, trees.tree_start[tree] + leaves[tree * stride]), size = 1;
      if (leaf.link >= 0) {
        const i64* ends = points.point_start + trees.detail_start[tree] + leaf.link;
        start = ends[0], size = ends[1] - start;
      }
    }
    i64 stop = count + sum_through_lane(size), weight = (points.tree_weight + size - 1) / most(size, 1LL);
    for (i64 i = 0; i < size; ++i) {
      keys[stop - size + i] = order_key(bits_of(leaf.link < 0 ? leaf.number : points.targets[points.points[start + i]]));
      weights[stop - size + i] = weight;
    }
    count = __shfl_sync(ALL_LANES, stop, 31);
  }
  return count;
}

DEVICE i64 select_key(const i64* keys, const i64* weights, i64 count, i64 wanted) {
  i64 low = -SIZE_BITS, high = SIZE_BITS;
  while (low < high) {
    i64 middle = (low & high) + ((low ^ high) >> 1), total = 0, below = -SIZE_BITS, above = SIZE_BITS;
    for (i64 i = lane(); i < count; i += 32) {
      if (keys[i] <= middle) total += weights[i], below = most(below, keys[i]);
      else above = least(above, keys[i]);
    }
    if (over_warp<Sum>(total) >= wanted) high = over_warp<Largest>(below);
    else low = -over_warp<Largest>(-above);
  }
  return low;
}

// `leaves` is (n_trees, n_rows). `scratch` has two words for each point of each warp.
KERNEL find_quantiles(const Trees trees, const Points points, const int* leaves, i64 n_rows, const i64* wanted,
                      i64 n_levels, i64* scratch, double* out) {
  i64 *keys = scratch + 2 * points.most_points * grid_warp(), *weights = keys + points.most_points;
  for (i64 row = grid_warp(); row < n_rows; row += grid_warps()) {
    i64 count = collect(trees, points, leaves + row, n_rows, keys, weights);
    __syncwarp();
    for (i64 k = 0; k < n_levels; ++k) {
      i64 key = select_key(keys, weights, count, wanted[k]);
      if (lane() == 0) out[row * n_levels + k] = float_from_bits(order_key(key));
    }
    __syncwarp();
  }
}
