// Categorical splits: put a node's levels in order, and search those places like numbers.
#include "gains.cuh"
#include "sums.cuh"

struct Levels {
  Level* levels;  // those that the node has, ascending
  int n;

  DEVICE i64 own_sum(int i) const { return levels[i].through - (i ? levels[i - 1].through : 0); }
};

// Gives each level its smoothed mean in the plane that tells the levels apart best. Items are grouped by their
// level's number among those present, and `sum_by_level` gives each level the running sum of a value.
template <class SumByLevel>
DEVICE void pull_levels(Team team, const Sample& sample, const Items& items, Levels present, SumByLevel sum_by_level) {
  Level* levels = present.levels;
  double smoothing = CATEGORY_SMOOTHING * sample.total / sample.size, widest = -1.0;
  bool has_choice = sample.n_planes > sample.first_scored_plane() + 1;
  for (int number = sample.first_scored_plane(); number < sample.n_planes; ++number) {
    sum_by_level([&](int item) { return items.word(sample, number, item); });
    double mean = sample.planes[number].total / sample.total, spread = 0.0;
    auto excess = [&](int i) { return plane_sum(sample, present.own_sum(i)) - mean * levels[i].weight; };
    FOR_TEAM(i, present.n) levels[i].trial = excess(i) / (levels[i].weight + smoothing) + 0.0;
    meet(team);
    for (int i = 0; has_choice && i < present.n; ++i) spread += excess(i) * levels[i].trial;  // in the CPU's order
    if (spread > widest) {
      widest = spread;
      FOR_TEAM(i, present.n) levels[i].pull = levels[i].trial;
    }
    meet(team);
  }
}

// Items come grouped by `cuts`' buckets, and leave grouped by their level's place. NaN is a level.
DEVICE Levels order_levels(Team team, const Task& task, const Sample& sample, Items& items, const Cuts& cuts, i64 luck,
                           i64 scratch) {
  Level* levels = (Level*)task.levels + scratch;
  i64 *keys = items.keys ? items.keys : task.keys + scratch, *numbers = task.level_keys + scratch;
  auto ends_level = [&](int place) { return items.cells ? items.units(sample, place) > 0 : items.ends_group(place); };
  int n = with_running_sums(team, items.n, ends_level, [&](int place, i64 through) {
    bool is_end = ends_level(place);
    int group = items.group_at(place);
    if (is_end) levels[through - 1].level = group > cuts.count() ? cuts.missing : cuts.low + group;
    numbers[place] = (through - is_end) << 32 | items.item_at(place);  // an empty cell joins the next level, if any
  });
  FOR_TEAM(place, items.n) keys[place] = numbers[place];
  meet(team);
  items.keys = keys, items.n_missing = 0;
  auto sum_by_level = [&](auto value) {
    with_running_sums(team, items.n, [&](int place) { return value(items.item_at(place)); }, [&](int place, i64 through) {
      if (items.group_at(place) < n && items.ends_group(place)) levels[items.group_at(place)].through = through;
    });
  };
  Levels present = {levels, n};
  sum_by_level([&](int item) { return items.units(sample, item); });
  FOR_TEAM(i, n) levels[i].weight = to_float(present.own_sum(i));
  meet(team);
  if (task.search != RANDOM_SEARCH) pull_levels(team, sample, items, present, sum_by_level);
  i64 mask = (1LL << bit_length(n)) - 1;  // a key's low bits break ties
  FOR_TEAM(i, n) numbers[i] = ((task.search == RANDOM_SEARCH ? draw(luck, i) : order_key(bits_of(levels[i].pull))) & ~mask) | i;
  sort_keys(team, numbers, n);
  FOR_TEAM(place, n) levels[numbers[place] & mask].place = place;
  meet(team);
  FOR_TEAM(place, items.n) keys[place] = (i64)levels[least(items.group_at(place), n - 1)].place << 32 | items.item_at(place);
  sort_keys(team, keys, items.n);
  return present;
}

// The set of the levels on the lighter side of a cut after `last_place`, or null if there is no room for it.
// Each of the `whole` team's blocks knows the levels, unless they share them as one `team`.
DEVICE const int* write_set(Team whole, Team team, const Task& task, const Sample& sample, Levels present, int last_place,
                            int missing, int& missing_left) {
  const Level* levels = present.levels;
  i64 first_weight = 0, count = 0, highest = 0;
  FOR_TEAM(i, present.n) first_weight += levels[i].place <= last_place ? (i64)levels[i].weight : 0;
  bool takes_first = 2 * sum_of(team, first_weight) <= sample.total;
  auto is_member = [&](int i) { return (levels[i].place <= last_place) == takes_first; };
  int n = present.n - (levels[present.n - 1].level == missing);
  missing_left = n < present.n && is_member(n);
  FOR_TEAM(i, n) {
    if (is_member(i)) ++count, highest = levels[i].level;
  }
  count = sum_of(team, count);
  int n_words = (largest_of(team, highest) >> 5) + 1;
  bool is_list = n_words > 2 * count + 4;
  int* set = from_pool<int>(whole, task, 1 + (is_list ? count : n_words));
  if (set && whole.rank == team.rank) {
    FOR_TEAM(i, is_list ? 1 : 1 + n_words) set[i] = i ? 0 : is_list ? -count : n_words;
    meet(team);
    with_running_sums(team, n, is_member, [&](int i, i64 through) {
      if (is_member(i) && is_list) set[through] = levels[i].level;
      else if (is_member(i)) atomicOr((unsigned*)set + 1 + (levels[i].level >> 5), 1u << (levels[i].level & 31));
    });
  }
  meet(whole);
  return set;
}
