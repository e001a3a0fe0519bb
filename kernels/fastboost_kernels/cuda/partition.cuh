// Moves the rows of a wave's nodes to their children, in the other row list. Sums are exact, so order is free.
#include "tree.cuh"

#define ROWS_PER_THREAD 8
#define CHUNK_ROWS (ROWS_PER_THREAD * THREADS)

DEVICE void partition_chunk(const Fit& fit, const Rules& rules, i64 number, i64 first) {
  Node& node = fit.nodes[number];
  const int* source = rows_of(fit, rules, node);
  const Feature feature = fit.features[fit.splits[number].feature];
  const Router router = router_of(fit, rules, number);
  const int warp = threadIdx.x >> 5;
  first += warp * 32 * ROWS_PER_THREAD + lane();
  const int n_ahead = node.n_rows - first;
  int rows[ROWS_PER_THREAD], codes[ROWS_PER_THREAD];
#pragma unroll
  for (int k = 0; k < ROWS_PER_THREAD; ++k) {
    rows[k] = 32 * k >= n_ahead ? -1 : source ? source[first + 32 * k] : first + 32 * k;
  }
#pragma unroll
  for (int k = 0; k < ROWS_PER_THREAD; ++k) codes[k] = rows[k] < 0 ? 0 : code_of(feature, rows[k]);

  unsigned rights = 0;
  i64 moved = 0;  // left in the low half, right in the high half
#pragma unroll
  for (int k = 0; k < ROWS_PER_THREAD; ++k) {
    rights |= (unsigned)router.goes_right(codes[k]) << k;
    if (rows[k] >= 0) moved += rights >> k ? 1LL << 32 : 1;
  }
  i64* by_warp = (i64*)shared_memory();
  moved = over_warp<Sum>(moved);
  if (lane() == 0) by_warp[warp] = moved;
  __syncthreads();
  if (warp == 0) {
    i64 own = lane() < THREADS / 32 ? by_warp[lane()] : 0, through = sum_through_lane(own);
    i64 before = __shfl_sync(ALL_LANES, lane() == 31 ? add_atomically(&node.moved, through) : 0, 31);
    by_warp[32 + lane()] = before + through - own;
  }
  __syncthreads();

  int* target = fit.rows + (~node.depth & 1) * fit.n_training + node.start;
  int left = (int)by_warp[32 + warp], right = fit.splits[number].left_rows + (by_warp[32 + warp] >> 32);
  const unsigned earlier = (1u << lane()) - 1;
#pragma unroll
  for (int k = 0; k < ROWS_PER_THREAD; ++k) {
    unsigned to_right = __ballot_sync(ALL_LANES, rights >> k & 1);  // lanes with no row come after all others
    if (rows[k] >= 0) {
      target[rights >> k & 1 ? right + __popc(to_right & earlier) : left + __popc(~to_right & earlier)] = rows[k];
    }
    right += __popc(to_right), left += __popc(~to_right);
  }
}

DEVICE void partition_rows(const Fit& fit, const Rules& rules, i64 partitions) {
  for (i64 chunk = blockIdx.x; chunk < cost_of(partitions); chunk += gridDim.x) {
    Entry entry = fit.partitions[entry_at(fit.partitions, n_entries(partitions), chunk)];
    partition_chunk(fit, rules, entry.node, (chunk - entry.offset) * CHUNK_ROWS);
  }
}
