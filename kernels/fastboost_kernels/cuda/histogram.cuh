// Adds the rows of a wave's nodes to their slots.
#include "losses.cuh"
#include "tree.cuh"

#define FLUSH_COST 768  // what emptying shared memory takes, in rows
#define COUNT_BITS 16
#define COUNT_MASK 0xffff
#define PLANE (256 * TILE)
#define ROW_LANES (TILE / 4)  // threads for a row, with four features each
#define ROWS_IN_FLIGHT 4

DEVICE i64* slot_at(const Fit& fit, i64 slot) { return fit.slots + 3 * fit.n_cells * slot; }

// A lane searches a run of neighbouring bins. They are stored 32 apart, so that a warp's loads coalesce.
DEVICE int cell_of(int bin, int bins_per_lane) { return bin % bins_per_lane * 32 + bin / bins_per_lane; }

DEVICE void add_to_cell(const Fit& fit, i64* cell, i64 gradient, i64 hessian, i64 count) {
  add_atomically(cell, gradient);
  add_atomically(cell + fit.n_cells, hessian);
  add_atomically(cell + 2 * fit.n_cells, count);
}

DEVICE void clear_slots(const Fit& fit, int n_builds) {
  int n_pieces = (3 * fit.n_cells + 1023) >> 10;
  for (i64 piece = grid_warp(); piece < (i64)n_builds * n_pieces; piece += grid_warps()) {
    i64* cells = slot_at(fit, fit.nodes[fit.builds[piece / n_pieces].node].slot);
    i64 first = piece % n_pieces << 10;
    for (i64 cell = first + lane(); cell < least(first + 1024, 3 * fit.n_cells); cell += 32) cells[cell] = 0;
  }
}

// Shared memory has fast atomics of 32 bits only, so a sum is two planes and a carry.
DEVICE void add_shared(unsigned* low, u64 value) {
  unsigned before = atomicAdd(low, (unsigned)value), high = (value + before) >> 32;
  if (high) atomicAdd(low + PLANE, high);
}

// Word `bin * TILE + feature`: a warp's lanes are all on different features, and so on different banks.
DEVICE void add_rows(const Fit& fit, const int* rows, const unsigned* tile, int start, int stop) {
  unsigned* planes = (unsigned*)shared_memory();
  double gradient_scale = fit.progress->gradient_scale, hessian_scale = fit.progress->hessian_scale;
  const int quarter = threadIdx.x % ROW_LANES, turn = threadIdx.x / ROW_LANES, stride = THREADS / ROW_LANES;
  for (i64 first = (i64)start + turn; first < stop; first += ROWS_IN_FLIGHT * stride) {
    unsigned codes[ROWS_IN_FLIGHT];
    Derivatives pairs[ROWS_IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; ++k) {
      int place = least(first + k * stride, stop - 1LL), row = rows ? rows[place] : place;
      codes[k] = tile[(i64)row * ROW_LANES + quarter];
      pairs[k] = ((const Derivatives*)fit.derivatives)[row];
    }
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; ++k) {
      if (first + k * stride >= stop) break;
      u64 gradient = to_fixed(pairs[k].gradient * gradient_scale);
      u64 hessian = ((u64)to_fixed(pairs[k].hessian * hessian_scale) << COUNT_BITS) + 1;
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        int byte = (step + turn) & 3;
        unsigned* word = planes + (codes[k] >> (8 * byte) & 255) * TILE + 4 * quarter + byte;
        add_shared(word, gradient);
        add_shared(word + 2 * PLANE, hessian);
      }
    }
  }
}

// Four neighbouring lanes write one 32-byte sector. Leaves shared memory zero, padding features aside.
DEVICE void flush_tile(const Fit& fit, i64* slot, int tile) {
  unsigned* planes = (unsigned*)shared_memory();
  for (int column = threadIdx.x / 4 % TILE; column < TILE; column += THREADS / 4) {
    i64 number = fit.tile_features[tile * TILE + column];
    int bins_per_lane = number < 0 ? 8 : fit.features[number].bins_per_lane;
    i64* cells = slot + (number < 0 ? 0 : fit.features[number].first_cell);
    for (int cell = threadIdx.x / (4 * TILE) * 4 + threadIdx.x % 4; cell < 32 * bins_per_lane;
         cell += most(THREADS / TILE, 4)) {
      unsigned* word = planes + ((cell & 31) * bins_per_lane + (cell >> 5)) * TILE + column;
      unsigned count = word[2 * PLANE] & COUNT_MASK;
      if (!count) continue;
      u64 gradient = (u64)word[PLANE] << 32 | word[0], hessian = (u64)word[3 * PLANE] << 32 | word[2 * PLANE];
      word[0] = word[PLANE] = word[2 * PLANE] = word[3 * PLANE] = 0;
      if (number >= 0) add_to_cell(fit, cells + cell, gradient, hessian >> COUNT_BITS, count);
    }
  }
}

// Two-byte features have too many bins for shared memory, and so little contention in global memory.
DEVICE void add_wide_rows(const Fit& fit, const int* rows, i64* slot, int start, int stop) {
  for (i64 place = (i64)start + threadIdx.x; place < stop; place += THREADS) {
    int row = rows ? rows[place] : place;
    Derivatives pair = ((const Derivatives*)fit.derivatives)[row];
    i64 gradient = to_fixed(pair.gradient * fit.progress->gradient_scale);
    i64 hessian = to_fixed(pair.hessian * fit.progress->hessian_scale);
    for (int k = 0; k < fit.n_wide; ++k) {
      const Feature& feature = fit.features[fit.wide_features[k]];
      add_to_cell(fit, slot + feature.first_cell + cell_of(code_of(feature, row), feature.bins_per_lane), gradient,
                  hessian, 1);
    }
  }
}

// The rows of all nodes are laid end to end, once for each tile, and each block takes an equal stretch.
DEVICE void build_histograms(const Fit& fit, const Rules& rules, i64 builds) {
  i64 cost = cost_of(builds), total = cost * (fit.n_tiles + (fit.n_wide > 0));
  i64 stretch = most<i64>((total + gridDim.x - 1) / gridDim.x, FLUSH_COST);
  i64 at = blockIdx.x * stretch, end = least(at + stretch, total);
  if (at >= end) return;
  for (int word = threadIdx.x; word < 2 * PLANE; word += THREADS) ((u64*)shared_memory())[word] = 0;
  __syncthreads();
  int tile = at / cost, entry = entry_at(fit.builds, n_entries(builds), at % cost);
  while (at < end) {
    const Node& node = fit.nodes[fit.builds[entry].node];
    i64 first = tile * cost + fit.builds[entry].offset + FLUSH_COST;
    i64 start = most(at - first, 0LL), stop = least(end - first, node.n_rows);
    const int* rows = rows_of(fit, rules, node);
    if (tile == fit.n_tiles) add_wide_rows(fit, rows, slot_at(fit, node.slot), start, stop);
    for (; tile < fit.n_tiles && start < stop; start += COUNT_MASK) {
      add_rows(fit, rows, (const unsigned*)(fit.tiles + tile * fit.n_training * TILE), start,
               least(start + COUNT_MASK, stop));
      __syncthreads();
      flush_tile(fit, slot_at(fit, node.slot), tile);
      __syncthreads();
    }
    at = first + node.n_rows;
    if (++entry == n_entries(builds)) entry = 0, ++tile;
  }
}
