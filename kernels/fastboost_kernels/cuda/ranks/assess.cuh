// The best of one column's cuts. Ties go to NaN on the right, and then to the lowest cut.
#include "medians.cuh"

struct Best {
  double gain;  // -1 if no cut is allowed
  int group, missing_left;  // the last group on the left
};

// A cut may follow each of the groups from `first_group` to `last_group`.
DEVICE Best assess(Team team, const Task& task, const Sample& sample, const Items& items, int first_group, int last_group,
                   int direction, i64 scratch) {
  bool by_medians = task.criterion == ABSOLUTE_CRITERION;
  Sweep* sweeps = (Sweep*)task.sweeps + scratch;
  i64 best = -1, best_code = 0;
  for (int missing_left = 0; missing_left <= (items.n_missing > 0); ++missing_left) {
    if (by_medians) sweep_medians(team, task, sample, items, missing_left, direction, sweeps);
    for (int first = 0; first < items.n; first += team.size) {
      int turn = first + team.rank, place = turn < items.n ? items.place_of(turn, missing_left) : 0;
      int group = items.group_at(place), item = items.item_at(place);
      bool is_cut = turn < items.n && first_group <= group && group <= last_group && items.ends_group(place);
      Terms terms;
      for (int number = 0; number < sample.n_planes && !by_medians; ++number) {
        i64 word = turn < items.n ? items.word(sample, number, item) : 0;
        Running sums = running_sum(team, first && !team.rank ? word + sample.planes[number].carry : word);
        if (!team.rank && first + team.size < items.n) sample.planes[number].carry = sums.total;
        if (is_cut) terms.add(sample, number, sums.through);
      }
      if (!is_cut) continue;
      i64 merit = by_medians ? merit_by_medians(sample, direction, sweeps, turn)
                             : bits_of(gain_of(task, sample, direction, terms));
      if (merit > best) best = merit, best_code = (i64)missing_left << 32 | group;
    }
  }
  i64 merit = largest_of(team, best), code = smallest_of(team, best == merit ? best_code : SIZE_BITS);
  return {merit < 0 ? -1.0 : by_medians && merit < 1LL << 52 ? 0.0 : float_from_bits(merit), (int)code, (int)(code >> 32)};
}
