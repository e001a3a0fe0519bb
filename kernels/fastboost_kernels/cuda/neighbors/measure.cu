// Measures the marked rows, a block for each query, and keeps the nearest or those within a radius.
#include "distances.cuh"

// The filter marks every row within `distance` of a query with this limit. docs/neighbors.md has the proof.
DEVICE float limit_of(const Space& space, double length, double distance) {
  if (space.metric == SQUARED_METRIC) distance = sqrt(distance);
  if (space.metric == COSINE_METRIC) distance = sqrt(2 * distance);
  double reach = (distance * space.per_distance + space.floor) * space.scale;
  reach += CODE_ROUNDING * length + space.flushed;
  reach += CODE_ROUNDING * (length + reach) + space.flushed;
  double limit = reach * (1 + space.rounding);
  if (space.metric != MANHATTAN_METRIC && space.metric != CHEBYSHEV_METRIC) {
    double exact = (reach * reach - length * length) / 2, longest = length + reach;
    limit = exact + space.rounding * length * longest + power_of_two(-22) * (fabs(exact) + longest * longest / 2);
  }
  return limit < 1e30 ? limit : 1e30;  // beyond any score
}

struct Queue {
  unsigned n_queued, n_kept, offsets[QUEUE_ROWS];
};

// Calls `take(distance, row)` for each of the query's marked rows. After each queueful, all threads call `settle(is_last)`.
template <class Take, class Settle>
DEVICE void over_marked(const Matrix& rows, const Matrix& source, const Space& space, const Codes& queries, const Round& round,
                        Take take, Settle settle) {
  Queue& queue = *(Queue*)shared_memory();
  i64 query = blockIdx.x, size = round.stop - round.start, word = (i64)threadIdx.x - blockDim.x;
  const double* point = queries.points + query * rows.n_columns;
  bool is_point_zero = source.divisors && !source.divisors[2 * query];
  u64 bits = 0;
  for (bool is_last = false; !is_last;) {
    if (threadIdx.x == 0) queue.n_queued = 0;
    __syncthreads();
    while (true) {
      while (!bits && (word += blockDim.x) * WORD_ROWS < size) {
        bits = round.marks ? round.marks[query * round.n_words + word] : ~0ULL;
        if (size - word * WORD_ROWS < WORD_ROWS) bits &= (1ULL << (size - word * WORD_ROWS)) - 1;
      }
      if (!bits) break;
      unsigned slot = atomicAdd(&queue.n_queued, 1u);
      if (slot >= QUEUE_ROWS) break;
      queue.offsets[slot] = word * WORD_ROWS + (63 - __clzll(bits & (0 - bits)));
      bits &= bits - 1;
    }
    __syncthreads();
    unsigned n_queued = queue.n_queued;
    is_last = n_queued <= QUEUE_ROWS;
    for (unsigned i = threadIdx.x; i < least<unsigned>(n_queued, QUEUE_ROWS); i += blockDim.x) {
      int row = number_at(rows, round.start + queue.offsets[i]);
      take(distance_between(space, point, is_point_zero, Row(rows, row)), row);
    }
    __syncthreads();
    settle(is_last);
  }
}

DEVICE bool precedes(double distance, int row, double other_distance, int other_row) {
  return distance < other_distance || (distance == other_distance && row < other_row);
}

// A bitonic network whose exchanges all point one way, so that any count will do.
DEVICE void sort_in_block(double* distances, int* rows, i64 count) {
  for (i64 half = 1; half < count; half *= 2) {
    for (i64 step = half; step; step /= 2) {
      for (i64 pair = threadIdx.x, low; (low = 2 * pair - (pair & (step - 1))) < count; pair += blockDim.x) {
        i64 high = step == half ? low ^ (2 * half - 1) : low + step;
        if (high >= count) continue;
        double low_distance = distances[low], high_distance = distances[high];
        int low_row = rows[low], high_row = rows[high];
        if (precedes(high_distance, high_row, low_distance, low_row)) {
          distances[low] = high_distance, rows[low] = high_row, distances[high] = low_distance, rows[high] = low_row;
        }
      }
      __syncthreads();
    }
  }
}

// The first round has at least k rows.
KERNEL __launch_bounds__(MEASURE_THREADS, 4) keep_nearest(Matrix rows, Matrix source, Space space, Codes queries, Round round, Best best) {
  unsigned& n_kept = ((Queue*)shared_memory())->n_kept;
  double* distances = best.distances + blockIdx.x * best.room;
  int* numbers = best.rows + blockIdx.x * best.room;
  i64 k = best.k, n_sorted = round.start ? k : 0;
  if (threadIdx.x == 0) n_kept = n_sorted;
  auto take = [&](double distance, int row) {
    if (n_sorted && !precedes(distance, row, distances[k - 1], numbers[k - 1])) return;
    unsigned slot = atomicAdd(&n_kept, 1u);
    distances[slot] = distance, numbers[slot] = row;
  };
  auto settle = [&](bool is_last) {
    i64 count = n_kept;
    if (count <= (is_last ? n_sorted : 2 * k)) return;
    __syncthreads();  // all have read the count
    if (threadIdx.x == 0) n_kept = k;
    sort_in_block(distances, numbers, count);
    n_sorted = k;
  };
  over_marked(rows, source, space, queries, round, take, settle);
  if (threadIdx.x == 0) queries.terms[blockIdx.x] = limit_of(space, queries.lengths[blockIdx.x], distances[k - 1]);
}

KERNEL set_limits(Space space, Codes queries, const double* radii) {
  FOR_EACH_IN_GRID(query, queries.n_rows) queries.terms[query] = limit_of(space, queries.lengths[query], radii[query]);
}

KERNEL __launch_bounds__(MEASURE_THREADS, 4) list_within(Matrix rows, Matrix source, Space space, Codes queries, Round round, Found found) {
  auto take = [&](double distance, int row) {
    if (distance > found.radii[blockIdx.x]) return;
    i64 slot = add_atomically(found.count, 1);
    if (slot < found.capacity) found.distances[slot] = distance, found.keys[slot] = (i64)blockIdx.x << 32 | row;
  };
  over_marked(rows, source, space, queries, round, take, [](bool) {});
}
