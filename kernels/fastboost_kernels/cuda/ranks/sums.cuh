// Lines a node up along a column, as a histogram's cells or as its sorted rows.
#include "tree.cuh"

// The cuts to assess: the top of each 2**shift ranks from `low`, up to `high`. Ranks up to a cut go left.
struct Cuts {
  int low, high, shift;
  int missing, n_missing;  // NaN's rank, and the rows that have it
  int direction;

  DEVICE int count() const { return ((high - low) >> shift) + 1; }
  DEVICE int top_of(int bucket) const { return least(low + ((bucket + 1) << shift) - 1, high); }
  // After the buckets come one for the ranks above them, and one for NaN.
  DEVICE int bucket_of(int rank) const {
    return rank == missing ? count() + 1 : rank > high ? count() : (most(rank, low) - low) >> shift;
  }

  DEVICE void cover(int first, int last, int n_buckets) {
    low = first, high = last, shift = n_buckets ? most(bit_length(last - first) - bit_length(n_buckets - 1), 0) : 0;
  }
};

// Rows or cells, in ascending groups. Any with NaN come last.
struct Items {
  int n, n_missing;
  const i64* cells;  // (n_planes, n); null if the items are rows
  i64* keys;  // a group above an item's number; null if each item is its own group

  DEVICE int group_at(int place) const { return keys ? keys[place] >> 32 : place; }
  DEVICE int item_at(int place) const { return keys ? (int)keys[place] : place; }
  DEVICE bool ends_group(int place) const { return place + 1 == n || group_at(place + 1) != group_at(place); }
  // With NaN on the left, its items are taken first.
  DEVICE int place_of(int turn, int missing_left) const {
    turn -= missing_left * n_missing;
    return turn < 0 ? turn + n : turn;
  }

  DEVICE i64 word(const Sample& sample, int number, int item) const {
    if (cells) return cells[(i64)number * n + item];
    const Plane& plane = sample.planes[number];
    return plane.start <= item && item < plane.stop ? sample.summand(plane.words[item]) : 0;
  }

  DEVICE i64 units(const Sample& sample, int item) const {
    if (!cells) return sample.units_of(sample.planes[0].words[item]);
    i64 total = 0;
    int n_weighed = sample.has_runs() ? sample.n_planes : 1;
    for (int number = 0; number < n_weighed; ++number) total += sample.units_of(word(sample, number, item));
    return total;
  }
};

// Only 32-bit atomics are native in shared memory.
DEVICE void add_in_halves(i64* cell, i64 word) {
  unsigned low = word, high = (word >> 32) + (atomicAdd((unsigned*)cell, low) + low < low);
  if (high) atomicAdd((unsigned*)cell + 1, high);
}

// Calls `add(cell, word)` for each row of each plane.
template <class Add>
DEVICE void spread_words(Team team, const Sample& sample, const int* ranks, const Cuts& cuts, int width, Add add) {
  for (int number = 0; number < sample.n_planes; ++number) {
    const Plane plane = sample.planes[number];
    auto load = [&](int i) { return Tagged{ranks[sample.rows[plane.start + i]], plane.words[plane.start + i]}; };
    stream(team, plane.stop - plane.start, load, [&](int, Tagged row) {
      add((i64)number * width + cuts.bucket_of(row.tag), sample.summand(row.word));
    });
  }
}

DEVICE Items as_cells(Team team, const Task& task, const Sample& sample, const int* ranks, const Cuts& cuts) {
  int width = cuts.count() + 1 + (cuts.n_missing > 0);
  i64 size = (i64)width * sample.n_planes, *own = shared_room();
  i64* common = task.cells + team.first_block() * task.n_cells * (task.n_values + 1);
  bool fits = size <= task.shared_words, is_alone = fits && team.n_blocks == 1;
  for (i64 i = team.rank; !is_alone && i < size; i += team.size) common[i] = 0;
  for (int i = threadIdx.x; fits && i < size; i += TEAM_THREADS) own[i] = 0;
  meet(team);
  if (fits) {
    spread_words(team, sample, ranks, cuts, width, [&](int cell, i64 word) { add_in_halves(own + cell, word); });
    __syncthreads();
    for (int i = threadIdx.x; !is_alone && i < size; i += TEAM_THREADS) {
      if (own[i]) add_atomically(common + i, own[i]);
    }
  } else {
    spread_words(team, sample, ranks, cuts, width, [&](i64 cell, i64 word) { add_atomically(common + cell, word); });
  }
  meet(team);
  return {width, cuts.n_missing > 0, is_alone ? own : common, nullptr};
}

// Every block of the team goes on to read all the cells, if that is what comes back.
DEVICE Items line_up(Team team, const Task& task, const Sample& sample, const int* ranks, const Cuts& cuts, i64 scratch) {
  meet(team);  // the last column's items may still be in use
  bool are_few = cuts.count() + 2 <= least<i64>(most(sample.n, USUAL_CELLS), task.n_cells);
  if (team.n_blocks && are_few && task.criterion != ABSOLUTE_CRITERION) return as_cells(team, task, sample, ranks, cuts);
  i64* keys = room_for_keys(team, task, scratch, sample.n);
  stream(team, sample.n, [&](int i) { return ranks[sample.rows[i]]; }, [&](int i, int rank) {
    keys[i] = (i64)cuts.bucket_of(rank) << 32 | i;
  });
  sort_keys(team, keys, sample.n);
  return {sample.n, cuts.n_missing, nullptr, keys};
}
