// The threads that work on one node: a warp, a block, or several blocks of a cooperative launch.
// All of a team's threads take the same path, and hold the same values unless they index by `rank`.
#include "../arithmetic.cuh"

#define SHARED_DEVICE __device__ __noinline__  // one copy of the code for all callers
#define TEAM_THREADS (THREADS < MOST_TEAM_THREADS ? THREADS : MOST_TEAM_THREADS)
#define FOR_TEAM(i, n) for (int i = team.rank; i < (n); i += team.size)

struct Team {
  i64* desk;  // a barrier's count and generation, and two posts, for each block
  int n_blocks;  // 0 for a warp
  int rank, size;

  DEVICE int block() const { return rank / TEAM_THREADS; }
  DEVICE int first_block() const { return blockIdx.x - block(); }
};

DEVICE Team warp_team() { return {nullptr, 0, lane(), 32}; }
DEVICE Team block_team() { return {nullptr, 1, (int)threadIdx.x, TEAM_THREADS}; }

DEVICE Team grid_team(i64* desks) {
  return {desks, (int)gridDim.x, (int)grid_thread(), (int)grid_size()};
}

// Some of a team's blocks, this one among them. The whole team must meet before it is divided anew.
DEVICE Team part_of(Team team, int first, int n_blocks) {
  return {team.desk + DESK_WORDS * (gridDim.x + first), n_blocks, team.rank - first * TEAM_THREADS, n_blocks * TEAM_THREADS};
}

// Those of a team's threads that see the same shared memory.
DEVICE Team neighbours_in(Team team) { return team.n_blocks ? block_team() : team; }

// Numbers the memory that neighbours have to themselves.
DEVICE i64 home_of(Team team) { return blockIdx.x * (TEAM_THREADS / 32) + (team.n_blocks ? 0 : threadIdx.x >> 5); }

// By a block's first thread, between two of its barriers.
DEVICE void wait_for_blocks(Team team, unsigned generation) {
  unsigned *n_arrived = (unsigned*)team.desk, *passed = (unsigned*)(team.desk + 1);
  __threadfence();
  if (atomicAdd(n_arrived, 1u) == team.n_blocks - 1u) {
    atomicExch(n_arrived, 0u);
    __threadfence();
    atomicAdd(passed, 1u);
  }
  while (*(volatile unsigned*)passed == generation) __nanosleep(0);
  __threadfence();
}

DEVICE unsigned generation_of(Team team) { return *(volatile unsigned*)(team.desk + 1); }

// Waits for the team, and makes its writes visible.
SHARED_DEVICE void meet(Team team) {
  if (!team.n_blocks) return __syncwarp();
  __syncthreads();
  if (team.n_blocks == 1) return;
  if (threadIdx.x == 0) wait_for_blocks(team, generation_of(team));
  __syncthreads();
}

struct Running {
  i64 through, total;  // up to and with this thread, and of all
};

// Pools a value from each warp. `through` is of the warps before this one, and is only meant for sums.
template <class Pool> SHARED_DEVICE Running over_warps(Team team, i64 value, i64 nothing) {
  i64* by_warp = (i64*)shared_memory();
  int warp = threadIdx.x >> 5;
  if (lane() == 0) by_warp[warp] = value;
  __syncthreads();
  value = lane() < TEAM_THREADS / 32 ? by_warp[lane()] : nothing;
  Running pooled = {over_warp<Sum>(lane() < warp && !nothing ? value : 0), over_warp<Pool>(value)};
  if (team.n_blocks > 1) {
    if (warp == 0) {
      unsigned generation = __shfl_sync(ALL_LANES, generation_of(team), 0);
      volatile i64* posts = team.desk + 2 + (generation & 1);  // they alternate: none is overwritten before all have read it
      if (lane() == 0) posts[DESK_WORDS * team.block()] = pooled.total, wait_for_blocks(team, generation);
      __syncwarp();
      i64 before = 0, all = nothing;
      for (int block = lane(); block < team.n_blocks; block += 32) {
        i64 post = posts[DESK_WORDS * block];
        before += block < team.block() && !nothing ? post : 0, all = Pool::of(all, post);
      }
      before = over_warp<Sum>(before), all = over_warp<Pool>(all);
      if (lane() == 0) by_warp[32] = before, by_warp[33] = all;
    }
    __syncthreads();
    pooled = {pooled.through + by_warp[32], by_warp[33]};
  }
  __syncthreads();
  return pooled;
}

DEVICE i64 sum_of(Team team, i64 value) {
  value = over_warp<Sum>(value);
  return team.n_blocks ? over_warps<Sum>(team, value, 0).total : value;
}

DEVICE i64 largest_of(Team team, i64 value) {
  value = over_warp<Largest>(value);
  return team.n_blocks ? over_warps<Largest>(team, value, -SIZE_BITS).total : value;
}

DEVICE i64 smallest_of(Team team, i64 value) { return -largest_of(team, -value); }

struct Tagged {
  int tag;
  i64 word;
};

// Calls `use(i, load(i))` for each i below n. A processor has too few threads to hide the wait for memory, so each
// keeps several loads in flight. `load` may be called twice for one i.
template <class Load, class Use> DEVICE void stream(Team team, int n, Load load, Use use) {
  constexpr int AT_ONCE = 4;
#pragma unroll 1
  for (int first = team.rank; first < n; first += AT_ONCE * team.size) {
    decltype(load(0)) loaded[AT_ONCE];
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) loaded[k] = load(first + k * team.size < n ? first + k * team.size : first);
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) {
      if (first + k * team.size < n) use(first + k * team.size, loaded[k]);
    }
  }
}

template <class T, class Value> DEVICE void fill(Team team, T* out, int n, Value value) {
  stream(team, n, value, [&](int i, T item) { out[i] = item; });
}

template <class Value> DEVICE i64 sum_over(Team team, int n, Value value) {
  i64 sum = 0;
  stream(team, n, value, [&](int, i64 item) { sum += item; });
  return sum_of(team, sum);
}

// The bits of the largest absolute value.
template <class Value> DEVICE i64 largest_size(Team team, int n, Value value) {
  i64 largest = 0;
  stream(team, n, value, [&](int, double item) { largest = most(largest, bits_of(item) & SIZE_BITS); });
  return largest_of(team, largest);
}

DEVICE Running running_sum(Team team, i64 value) {
  i64 through = sum_through_lane(value), total = __shfl_sync(ALL_LANES, through, 31);
  if (!team.n_blocks) return {through, total};
  Running warps = over_warps<Sum>(team, total, 0);
  return {warps.through + through, warps.total};
}

// Calls `use(i, sum of the values up to and with i)` for each i below n. Returns the total.
template <class Value, class Use> DEVICE i64 with_running_sums(Team team, int n, Value value, Use use) {
  i64 before = 0;
  for (int first = 0; first < n; first += team.size) {
    int i = first + team.rank;
    Running sums = running_sum(team, i < n ? value(i) : 0);
    if (i < n) use(i, before + sums.through);
    before += sums.total;
  }
  meet(team);
  return before;
}

// Takes `amount` from a counter. Returns its value before.
DEVICE i64 claim(Team team, i64* counter, i64 amount) { return sum_of(team, team.rank ? 0 : add_atomically(counter, amount)); }

// A bitonic network whose comparisons all point one way, so that n need not be a power of two.
SHARED_DEVICE void sort_keys(Team team, i64* keys, int n) {
  meet(team);
  for (int half = 1; half < n; half *= 2) {
    for (int gap = half; gap; gap /= 2) {
      for (int pair = team.rank, i; (i = 2 * pair - (pair & (gap - 1))) < n; pair += team.size) {
        int j = i ^ (gap == half ? 2 * gap - 1 : gap);
        if (j >= n) continue;
        i64 first = keys[i], second = keys[j];
        if (first > second) keys[i] = second, keys[j] = first;
      }
      meet(team);
    }
  }
}

DEVICE int bit_length(i64 whole) { return 64 - __clzll(whole); }
DEVICE double to_float(i64 whole) { return float_from_bits(whole + bits_of(ROUNDER)) - ROUNDER; }
DEVICE i64 size_bits(double x) { return bits_of(x) & SIZE_BITS; }

// The twin of `add_up` in cpu/totals.py, in parts: a sum whose bits do not depend on the terms' order.
DEVICE double scale_for_sum(i64 largest, i64 n) { return scale_below(float_from_bits(largest), least(50, 62 - bit_length(n))); }

DEVICE double scaled_back(i64 total, i64 largest, i64 n) {
  return largest < INFINITY_BITS ? total / scale_for_sum(largest, n) : infinity();
}

template <class Term> DEVICE double add_up(Team team, int n, Term term) {
  i64 largest = largest_size(team, n, term);
  double scale = scale_for_sum(largest, n);
  return scaled_back(sum_over(team, n, [&](int i) { return to_fixed(term(i) * scale); }), largest, n);
}
