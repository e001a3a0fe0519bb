// Draws a node's columns and finds the best split among them.
#include "assess.cuh"
#include "levels.cuh"

struct Choice {
  double gain = -1.0, uncharged_gain;  // they differ in a split by levels
  double threshold;  // if it was drawn
  const int* set;
  int order = 0, column, cut, missing_left;  // the first drawn wins a tie
  Cuts cuts;
};

static_assert(sizeof(Choice) <= 8 * 16, "a histogram's room holds one");

DEVICE int pick_of(const Task& task, i64 key, int order) {
  return order + ((draw(key, FIRST_COLUMN_DRAW + order) >> 32) * (task.n_columns - order) >> 31);
}

// What a Fisher-Yates shuffle puts in this place, found by undoing the swaps before it. Each warp works alone.
DEVICE int drawn_column(const Task& task, const Tree& tree, i64 key, int order) {
  int place = pick_of(task, key, order);
  for (int first = (order - 1) & ~31; first >= 0; first -= 32) {
    int swap = first + lane(), pick = swap < order ? pick_of(task, key, swap) : -1;
    while (unsigned movers = __ballot_sync(ALL_LANES, pick == place && swap < place)) place = first + 31 - __clz(movers);
  }
  return tree.columns ? tree.columns[place] : place;
}

DEVICE double random_threshold(double low, double high, i64 luck) {
  double share = luck * power_of_two(-32), threshold = low * (1.0 - share) + high * share;
  return !(low < high) ? infinity() : threshold >= low && threshold < high ? threshold : low;
}

// Sets the choice's first cuts. Returns false if the column is constant in the node.
DEVICE bool first_cuts(Team team, const Task& task, const Sample& sample, i64 luck, Choice& choice) {
  const RankedColumn feature = task.features[choice.column];
  int missing = feature.n_values, low = missing, high = -1, n_missing = 0;
  if (sample.n == task.n_rows && feature.keys && !feature.has_missing) {
    low = 0, high = missing - 1;
  } else {
    stream(team, sample.n, [&](int i) { return feature.ranks[sample.rows[i]]; }, [&](int, int rank) {
      low = least(low, rank), high = most(high, rank < missing ? rank : -1), n_missing += rank == missing;
    });
    low = smallest_of(team, low), high = largest_of(team, high), n_missing = feature.has_missing ? sum_of(team, n_missing) : 0;
  }
  if (low == (n_missing ? missing : high)) return false;
  Cuts& cuts = choice.cuts = {low, high, 0, missing, n_missing, task.monotonic ? task.monotonic[choice.column] : 0};
  if (feature.keys && task.search == RANDOM_SEARCH) {
    choice.threshold = random_threshold(value_at(feature, low), value_at(feature, high), luck);
    cuts.low = cuts.high = least(cut_at(feature, choice.threshold), high);
  } else if (feature.keys) {
    cuts.cover(low, high - !n_missing, sample.n_buckets);
  }
  return true;
}

// Gives the choice the best of its cuts. The last look at a split by levels also writes its set.
DEVICE void try_cuts(Team whole, const Task& task, const Sample& sample, i64 luck, i64 scratch, bool is_last, Choice& choice) {
  const RankedColumn& feature = task.features[choice.column];
  Items items = line_up(whole, task, sample, feature.ranks, choice.cuts, scratch);
  Team team = items.cells ? block_team() : whole;
  if (items.cells) scratch = task.first_cell_scratch + blockIdx.x * task.n_cells;
  int first = 0, last = choice.cuts.count() - 1;
  Levels present = {nullptr, 0};
  if (!feature.keys) {
    present = order_levels(team, task, sample, items, choice.cuts, luck, scratch);
    last = present.n - 2;
    if (task.search == RANDOM_SEARCH) first = last = luck * (present.n - 1) >> 32;
  }
  Best best = assess(team, task, sample, items, first, last, choice.cuts.direction, scratch);
  choice.gain = choice.uncharged_gain = best.gain;
  choice.cut = choice.cuts.top_of(best.group), choice.missing_left = best.missing_left;
  if (feature.keys) return;
  if (best.gain > 0) choice.gain = most(best.gain - sample.noise * (present.n - 2), best.gain * CATEGORY_FLOOR);
  if (is_last) choice.set = write_set(whole, team, task, sample, present, best.group, feature.n_values, choice.missing_left);
}

// The best of what each part of a team has found. Its first thread posts that in its histogram's room.
DEVICE Choice best_of_parts(Team team, Team part, const Task& task, int n_parts, const Choice& own) {
  auto post_of = [&](int block) { return (Choice*)(task.cells + block * task.n_cells * (task.n_values + 1)); };
  meet(team);
  if (!part.rank) *post_of(blockIdx.x) = own;
  meet(team);
  Choice best;
  for (int number = 0; number < n_parts; ++number) {
    const Choice& other = *post_of(team.first_block() + (number * team.n_blocks + n_parts - 1) / n_parts);
    if (other.gain > best.gain || (other.gain == best.gain && other.order < best.order)) best = other;
  }
  meet(team);
  return best;
}

// A team of several blocks divides to search its first columns side by side. All of it then draws on until a
// column can split, and looks ever more finely at the two buckets that meet at the best cut.
DEVICE Choice find_split(Team whole, const Task& task, const Sample& sample, i64 key) {
  int n_first = sample.n == 2 ? 1 : least(task.max_features, task.n_columns);  // all splits of two rows tie
  int n_parts = sample.n > SMALL_ROWS ? least<i64>(least(whole.n_blocks, n_first), task.n_ways) : 1, order = 0;
  Team team = whole;
  if (n_parts > 1) {
    order = whole.block() * n_parts / whole.n_blocks;
    int first = (order * whole.n_blocks + n_parts - 1) / n_parts;
    team = part_of(whole, first, ((order + 1) * whole.n_blocks + n_parts - 1) / n_parts - first);
  }
  i64 scratch = sample.start + order * task.way_stride;
  Choice best;
  while (true) {  // one loop, so that `try_cuts` is compiled once
    if (order >= n_first && n_parts > 1) {
      best = best_of_parts(whole, team, task, n_parts, best);
      team = whole, scratch = sample.start, n_parts = 1, order = n_first;
    }
    bool is_won = order >= n_first && best.gain >= 0;
    Choice choice = best;
    if (!is_won) {
      if (order >= task.n_columns) return best;
      choice.order = order, choice.column = drawn_column(task, *sample.tree, key, order), order += n_parts;
    } else if (task.features[best.column].keys) {
      if (!best.cuts.shift || sample.size <= SMALLEST_REFINED) return best;
      int width = 1 << best.cuts.shift, first = best.cuts.low + ((best.cut - best.cuts.low) & -width);
      choice.cuts.cover(first, least(best.cut + width, best.cuts.high), sample.n_buckets);
    }
    i64 luck = draw(key, FIRST_COLUMN_DRAW + choice.order) & 0xffffffffLL;
    if (!is_won && !first_cuts(team, task, sample, luck, choice)) continue;
    try_cuts(team, task, sample, luck, scratch, is_won, choice);
    if (is_won && !task.features[best.column].keys) return choice;
    if (is_won || choice.gain > best.gain) best = choice;
  }
}
