// A tree under growth, and the node in hand.
#include "../sets.cuh"
#include "team.cuh"

// The fixed point that a node's words are in. See `Branch` in cpu/ranks/state.py.
struct Scale {
  int layout, count_bits, mass_bits;
  double weight_scale, target_scale, centre, finest, lightest;
};

struct Branch {
  int tree, start, stop, depth;  // positions
  int parent, left;  // a root has no parent, -1, and a leaf no left child, 0. The right child follows the left
  int turn;  // odd on the right. Best-first growth breaks ties by it
  int column, cut;  // with the flags of a packed node; and the highest rank that goes left
  int is_split;  // not while the split is on trial, or once it is pruned
  int label;  // what all the rows are, if the node needs no details; else -1
  int n_points, n_splits, n_arrived;  // splits in its subtree, and children whose subtrees are counted
  i64 key;
  double weight, lower, upper, threshold, gain, number;
  double step;  // what boosting makes of the leaf
  const Scale* scale;
  const int *set, *points;
  const double* values;  // the impurity, then the values
};

// Words to be summed on each side of a cut: those of the rows from `start` to `stop`.
struct Plane {
  int start, stop;
  const i64* words;
  double total;  // the class's weight, or the targets' sum
  i64 carry;  // between the stretches of a running sum; the first thread's
};

struct Level {
  int level, place;
  i64 through;
  double weight, trial, pull;
};

// One place in a search for medians: an item of the sequence, and the search of the side that ends there.
struct Sweep {
  int items[2], first, last;
  i64 n_low, low_weight, low_amount, mass, amount, weight_below, amount_below;
  double loss[2], median[2];
};

static_assert(sizeof(Branch) == 8 * NODE_WORDS && sizeof(Plane) == 8 * PLANE_WORDS && sizeof(Scale) == 8 * SCALE_WORDS &&
              sizeof(Level) == 8 * LEVEL_WORDS && sizeof(Sweep) == 8 * SWEEP_WORDS, "state.py gives their sizes");

__device__ double UNIT_WEIGHT = 1.0;

// Some rows of a tree.
struct Span {
  const Tree* tree;
  int start, n;
  int* rows;

  // Without a branch, which would make one row's loads wait for another's.
  DEVICE double weight(int i) const { return (tree->weight ? tree->weight : &UNIT_WEIGHT)[rows[i] & -!!tree->weight]; }
  DEVICE double target(const Task& task, int output, int i) const { return tree->y[output * task.n_rows + rows[i]]; }
};

struct Sample : Span {
  Scale scale;
  double lower, upper;
  Plane* planes;
  int n_planes, min_count, n_buckets;  // no buckets to try every cut
  i64 size;  // its whole weight, or else its rows
  double total, parent_score, min_weight, noise;  // `total` is its weight in units

  DEVICE bool has_runs() const { return scale.layout == GINI_RUNS || scale.layout == ENTROPY_RUNS; }
  DEVICE bool has_entropy() const { return scale.layout == ENTROPY_RUNS || scale.layout == ENTROPY_WORDS; }
  DEVICE int first_scored_plane() const { return scale.layout > ENTROPY_RUNS; }
  DEVICE i64 mass_of(i64 words) const { return words & (i64)((1ULL << scale.mass_bits) - 1); }
  DEVICE i64 units_of(i64 words) const { return mass_of(words) >> scale.count_bits; }
  DEVICE i64 summand(i64 word) const { return has_runs() ? mass_of(word) : word; }
};

DEVICE Branch* nodes_of(const Task& task) { return (Branch*)task.nodes; }
DEVICE int rows_of(const Task& task, int number) { return nodes_of(task)[number].stop - nodes_of(task)[number].start; }
DEVICE double value_at(const RankedColumn& feature, int rank) { return float_from_bits(order_key(feature.keys[rank])); }
DEVICE i64* shared_room() { return (i64*)(shared_memory() + SHARED_HEAD); }

DEVICE Span span_of(const Task& task, int tree, int start, int stop) {
  return {task.trees + tree, start, stop - start, task.rows + start};
}

// Room for a key for each of a node's rows. `scratch` is where that node's own starts.
DEVICE i64* room_for_keys(Team team, const Task& task, i64 scratch, int n) {
  if (!team.n_blocks) return shared_room() + (threadIdx.x >> 5) * SMALL_ROWS;
  return team.n_blocks == 1 && n <= task.shared_words ? shared_room() : task.keys + scratch;
}

// Null once the pool is spent. The trees are then thrown away.
template <class T> DEVICE T* from_pool(Team team, const Task& task, i64 count) {
  i64 n_words = (count * sizeof(T) + 7) / 8, first = claim(team, &task.tally->pool_used, n_words);
  return first + n_words <= task.pool_size ? (T*)(task.pool + first) : nullptr;
}

// How many of the first n are below the limit, in an ascending sequence.
template <class IsBelow> DEVICE int count_below(int n, IsBelow is_below) {
  int low = 0;
  while (low < n) {
    int middle = low + (n - low) / 2;
    if (is_below(middle)) low = middle + 1;
    else n = middle;
  }
  return low;
}

DEVICE int cut_at(const RankedColumn& feature, double threshold) {
  return count_below(feature.n_values, [&](int rank) { return value_at(feature, rank) <= threshold; }) - 1;
}

DEVICE bool goes_left(const Branch& node, int missing, int rank) {
  if (rank == missing) return node.column & MISSING_LEFT;
  return node.column & CATEGORICAL ? holds_level(node.set, rank) : rank <= node.cut;
}

// Calls `visit` with the number of each node on a row's way down, and returns the leaf.
template <class Visit> DEVICE const Branch& walk(const Task& task, int number, i64 row, Visit visit) {
  while (true) {
    const Branch& node = nodes_of(task)[number];
    visit(number);
    if (!node.is_split) return node;
    const RankedColumn& feature = task.features[node.column >> COLUMN_SHIFT];
    number = node.left + !goes_left(node, feature.n_values, feature.ranks[row]);
  }
}
