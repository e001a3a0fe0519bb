// Puts a node's weights and targets in fixed point.
#include "tree.cuh"

DEVICE int count_bits_for(const Task& task, const Span& span) {
  return task.min_leaf_rows > 1 && span.tree->weight && !task.counts_repeats ? bit_length(span.n) : 0;
}

DEVICE bool can_pack(const Task& task, const Span& span, i64 weight) {
  int spare = 62 - 2 * bit_length(weight) - count_bits_for(task, span);
  return task.may_pack && span.tree->is_whole && spare >= (task.class_start ? 0 : FEWEST_PACKED_BITS);
}

DEVICE i64 amount_of(double units, double target, bool is_whole) {
  return to_fixed(units * (is_whole ? (target + ROUNDER) - ROUNDER : target));
}

// Writes the rows' masses, and returns the sum of their weights in units.
DEVICE i64 weigh(Team team, const Task& task, const Span& span, Scale& scale) {
  int count_bits = scale.count_bits = count_bits_for(task, span);
  auto weight = [&](int i) { return span.weight(i); };
  scale.weight_scale = 1.0;
  if (!span.tree->is_whole) {
    double rough = scale_below(float_from_bits(largest_size(team, span.n, weight)), 31);
    i64 rough_total = sum_over(team, span.n, [&](int i) { return to_fixed(weight(i) * rough); });
    scale.weight_scale = scale_below((span.n + rough_total) / rough, least<i64>(SUM_BITS, 61 - task.class_bits - count_bits));
  }
  i64 total = 0, *words = task.words + span.start;
  stream(team, span.n, weight, [&](int i, double own) {
    i64 mass = span.tree->weight ? most(to_fixed(own * scale.weight_scale), 1LL) : 1;
    words[i] = (mass << count_bits) + (count_bits > 0), total += mass;
  });
  total = sum_of(team, total);
  scale.lightest = span.tree->is_whole ? 0.0 : total * power_of_two(-12);
  return total;
}

// Roughly the weighted mean. `width` gets a little over half of the mean distance from it.
template <class Units>
DEVICE double centre_of(Team team, const Task& task, const Span& span, int output, Units units, i64 total, double& width) {
  i64 low = SIZE_BITS, high = -SIZE_BITS;
  bool is_whole = span.tree->is_whole;
  stream(team, span.n, [&](int i) { return order_key(bits_of(span.target(task, output, i))); }, [&](int, i64 key) {
    low = least(low, key), high = most(high, key);
  });
  double lowest = 0.5 * float_from_bits(order_key(smallest_of(team, low)));
  double highest = 0.5 * float_from_bits(order_key(largest_of(team, high)));
  bool is_poisson = task.layout == POISSON_WORDS;
  double scale = scale_below(is_poisson ? highest : highest - lowest, 50 - bit_length(total)), centre = 0.0;
  auto amount = [&](int i, double from) {
    return amount_of(units(i), (0.5 * span.target(task, output, i) - from) * scale, is_whole);
  };
  if (!is_poisson) {
    if (lowest == highest) return width = 0.0, 2 * lowest;
    i64 sum = sum_over(team, span.n, [&](int i) { return amount(i, lowest); });
    centre = least(lowest + (double)sum / total / scale, highest);
  }
  i64 sizes = sum_over(team, span.n, [&](int i) { return most(amount(i, centre), -amount(i, centre)); });
  width = (double)(sizes + (is_whole ? total : span.n)) / total / scale;
  return 2 * centre;
}

// Writes the rows' words, at the finest scales that their sums allow. Returns their weight in units.
SHARED_DEVICE i64 quantise(Team team, const Task& task, Span span, Scale* out) {
  Scale scale;
  meet(team);
  i64 total = weigh(team, task, span, scale), *words = task.words + span.start;
  bool packs = can_pack(task, span, total), is_whole = span.tree->is_whole;
  auto units = [&](int i) { return to_float(words[i] >> scale.count_bits); };
  scale.layout = packs ? PACKED : task.layout;
  scale.mass_bits = packs ? bit_length(total) + scale.count_bits : 63 - task.class_bits;
  scale.centre = scale.finest = 0.0, scale.target_scale = 1.0;
  if (task.class_start && task.n_outputs == 1) {
    fill(team, words, span.n, [&](int i) {
      return words[i] + (to_fixed(span.target(task, 0, i) * (packs ? units(i) : 1.0)) << scale.mass_bits);
    });
  } else if (task.class_start) {
    for (int output = 0; output < task.n_outputs; ++output) {
      for (i64 first = task.class_start[output], value = first; value < task.class_start[output + 1]; ++value) {
        i64* plane = words + (1 + value) * task.n_positions;
        FOR_TEAM(i, span.n) plane[i] = span.target(task, output, i) == value - first ? to_fixed(units(i)) : 0;
      }
    }
  } else {
    double widest = 0.0, width, *centres = task.values + home_of(team) * (task.n_values + 2);
    for (int output = 0; output < task.n_outputs; ++output) {
      double centre = centre_of(team, task, span, output, units, total, width);
      if (!neighbours_in(team).rank) centres[output] = centre;
      widest = most(widest, width);
    }
    meet(neighbours_in(team));
    int sum_bits = packs ? least(SUM_BITS, 62 - scale.mass_bits) : SUM_BITS;
    double factor = scale_below(widest, sum_bits - bit_length(total));
    for (int output = 0; output < task.n_outputs; ++output) {
      fill(team, packs ? words : words + (1 + output) * task.n_positions, span.n, [&](int i) {
        double y = span.target(task, output, i);
        i64 amount = amount_of(units(i), (0.5 * y - 0.5 * centres[output]) * factor, is_whole);
        if (task.layout == POISSON_WORDS && y > 0) amount = most(amount, is_whole ? to_fixed(units(i)) : 1);
        return packs ? words[i] + (i64)((u64)amount << scale.mass_bits) : amount;
      });
    }
    int spare_bits = sum_bits - bit_length(is_whole ? total : span.n) - 20;
    scale.centre = centres[0], scale.target_scale = 0.5 * factor;
    scale.finest = widest / (1 << most(least(spare_bits, 12), 1));
  }
  meet(team);
  *out = scale;
  return total;
}
