// Absolute error, which no sum can score. The medians of all sides are found at once, a bit of their rank at a
// time: the rows are divided by that bit, in order, and each side follows its own range of them.
#include "gains.cuh"
#include "sums.cuh"

// For each place, the weighted median of the turns through it, or of those after it. `limit_of` turns a side's
// weight into what twice the weight up to and with its median must reach.
template <class Limit, class Use>
DEVICE void find_medians(Team team, const Task& task, const Sample& sample, const Items& items, int missing_left, int output,
                         int is_right, Sweep* sweeps, Limit limit_of, Use use) {
  const RankedColumn& targets = task.targets[output];
  const i64 *masses = sample.planes[0].words, *amounts = sample.planes[1 + output].words;
  int n = sample.n, now = 0;
  auto before = [&](i64 Sweep::*field, int place) { return place ? sweeps[place - 1].*field : 0; };
  auto accumulate = [&](i64 Sweep::*field, auto value) {
    auto keep = [&](int i, i64 sum) { sweeps[i].*field = sum; };
    return with_running_sums(team, n, [&](int i) { return value(sweeps[i].items[now]); }, keep);
  };
  FOR_TEAM(i, n) {
    Sweep& side = sweeps[i];
    side.items[0] = items.item_at(items.place_of(i, missing_left));
    side.first = is_right ? i + 1 : 0, side.last = is_right ? n : i + 1, side.weight_below = side.amount_below = 0;
  }
  i64 mass = accumulate(&Sweep::mass, [&](int item) { return masses[item]; });
  i64 amount = accumulate(&Sweep::amount, [&](int item) { return amounts[item]; });
  for (int bit = bit_length(targets.n_values - 1) - 1;; --bit) {
    auto is_low = [&](int item) { return bit < 0 || !(targets.ranks[sample.rows[item]] >> bit & 1); };
    int n_low = accumulate(&Sweep::n_low, [&](int item) { return (i64)is_low(item); });
    accumulate(&Sweep::low_weight, [&](int item) { return is_low(item) ? sample.units_of(masses[item]) : 0; });
    accumulate(&Sweep::low_amount, [&](int item) { return is_low(item) ? amounts[item] : 0; });
    FOR_TEAM(i, n) {
      Sweep& side = sweeps[i];
      auto in_range = [&](i64 Sweep::*field) { return before(field, side.last) - before(field, side.first); };
      i64 weight = sample.units_of(is_right ? mass - side.mass : side.mass);
      i64 low_weight = in_range(&Sweep::low_weight), low_amount = in_range(&Sweep::low_amount);
      if (bit < 0) {  // the range holds the rows that have the median
        double median = (double)low_amount / low_weight;
        i64 total = is_right ? amount - side.amount : side.amount;
        use(side, median, (total - 2 * side.amount_below) - median * (weight - 2 * side.weight_below));
        continue;
      }
      int first = before(&Sweep::n_low, side.first), last = before(&Sweep::n_low, side.last);
      if (2 * (side.weight_below + low_weight) < limit_of(weight)) {
        side.weight_below += low_weight, side.amount_below += low_amount;
        first = n_low + side.first - first, last = n_low + side.last - last;
      }
      side.first = first, side.last = last;
      sweeps[is_low(side.items[now]) ? side.n_low - 1 : n_low + i - side.n_low].items[now ^ 1] = side.items[now];
    }
    meet(team);
    if (bit < 0) return;
    now ^= 1;
  }
}

// Leaves in each place the losses of the two sides of a cut after it and, for a constraint, their medians.
SHARED_DEVICE void sweep_medians(Team team, const Task& task, Sample sample, Items items, int missing_left,
                                 bool is_constrained, Sweep* sweeps) {
  meet(team);
  FOR_TEAM(i, sample.n) sweeps[i].loss[0] = sweeps[i].loss[1] = sweeps[i].median[0] = sweeps[i].median[1] = 0.0;
  for (int pass = 0; pass < 2 * (task.n_outputs + 2 * is_constrained); ++pass) {
    int is_right = pass & 1, end = (pass >> 1) - task.n_outputs;  // which end of a tie, if not negative
    auto limit_of = [&](i64 weight) { return weight + (end < 0 ? 0 : end ? (weight >> TIE_BITS) + 1 : -(weight >> TIE_BITS)); };
    auto keep = [&](Sweep& side, double median, double loss) {
      if (end < 0) side.loss[is_right] += loss;
      else side.median[is_right] += 0.5 * median;
    };
    find_medians(team, task, sample, items, missing_left, end < 0 ? pass >> 1 : 0, is_right, sweeps, limit_of, keep);
  }
}

// The bits of a gain, or the lighter side's weight, which is less than those: where most targets tie, no cut
// gains, and the most even one wins. -1 if the cut is not allowed.
DEVICE i64 merit_by_medians(const Sample& sample, int direction, const Sweep* sweeps, int turn) {
  const Sweep& cut = sweeps[turn];
  if (!sides_suffice(sample, cut.mass) || (direction && !keeps_order(sample, direction, cut.median[0], cut.median[1]))) return -1;
  double gain = sweeps[sample.n - 1].loss[0] - (cut.loss[0] + cut.loss[1]);
  i64 weight = sample.units_of(cut.mass);
  return gain > (sample.tree->is_whole ? 0 : sample.n) ? bits_of(gain) : least(weight, (i64)sample.total - weight);
}
