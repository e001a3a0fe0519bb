// A node's weight, impurity, values and points, from its own rows at full precision.
#include "tree.cuh"

// A node's rows by ascending target, each weight rounded so that every sum is exact.
struct Ascending {
  const Span& span;
  const i64* keys;
  double scale;

  DEVICE int rank(int place) const { return keys[place] >> 32; }
  DEVICE i64 operator()(int place) const { return to_fixed(span.weight((int)keys[place]) * scale); }
};

DEVICE Ascending sort_targets(Team team, const Task& task, const Span& span, int output, double total) {
  i64* keys = room_for_keys(team, task, span.start, span.n);
  meet(team);
  FOR_TEAM(i, span.n) keys[i] = (i64)task.targets[output].ranks[span.rows[i]] << 32 | i;
  sort_keys(team, keys, span.n);
  return {span, keys, scale_below(total, 50)};
}

DEVICE double median_of(Team team, const Task& task, const Span& span, int output, double weight) {
  Ascending units = sort_targets(team, task, span, output, weight);
  double total = sum_over(team, span.n, units), slack = total * power_of_two(-TIE_BITS);
  int low = span.n - 1, high = low;
  with_running_sums(team, span.n, units, [&](int place, i64 reached) {
    if (2.0 * reached >= total - slack) low = least(low, place);
    if (2.0 * reached >= total + slack) high = least(high, place);
  });
  auto half_of = [&](int place) { return 0.5 * value_at(task.targets[output], units.rank(smallest_of(team, place))); };
  double median = 0.0 + half_of(low);
  return median + half_of(high);
}

// Each thread gets the impurity. `shares` are the neighbours' own.
DEVICE double class_shares(Team team, const Task& task, const Span& span, int output, double* shares, int count) {
  Team neighbours = neighbours_in(team);
  for (int label = neighbours.rank; label < count; label += neighbours.size) shares[label] = 0.0;
  meet(neighbours);
  double total = 0.0, impurity = 0.0;
  for (int label = 0, first = 0, next; label < count; label = next) {
    Span part = span;
    if (task.n_outputs == 1) {  // rows are in class order: this class's run and the row after it will do
      part.rows += first;
      part.n = least(count_below(span.n, [&](int i) { return span.target(task, 0, i) <= label; }) + 1, span.n) - first;
    }
    auto load = [&](int i) { return Tagged{(int)part.target(task, output, i), bits_of(part.weight(i))}; };
    i64 n = 0, heaviest = 0, units = 0;
    next = count;
    stream(team, part.n, load, [&](int, Tagged row) {
      if (row.tag == label) ++n, heaviest = most(heaviest, row.word);
      if (row.tag > label) next = least(next, row.tag);
    });
    next = smallest_of(team, next), n = sum_of(team, n), first += n;
    double weight = n;
    if (n && span.tree->weight) {
      double scale = scale_for_sum(largest_of(team, heaviest), n);
      stream(team, part.n, load, [&](int, Tagged row) {
        if (row.tag == label) units += to_fixed(float_from_bits(row.word) * scale);
      });
      weight = sum_of(team, units) / scale;
    }
    if (!neighbours.rank) shares[label] = weight;
    total += weight;
  }
  meet(neighbours);
  for (int label = neighbours.rank; label < count; label += neighbours.size) shares[label] /= total;
  meet(neighbours);
  for (int label = 0; label < count; ++label) {
    double share = shares[label];
    if (task.criterion == GINI_CRITERION) impurity += share * (1 - share);
    else if (share > TINY) impurity -= share * plain_log(share) * BITS_PER_NAT;
  }
  return impurity;
}

// Returns the weight, the impurity and then the values, in the neighbours' own room.
SHARED_DEVICE double* measure(Team team, const Task& task, Span span) {
  double *out = task.values + home_of(team) * (task.n_values + 2), impurity = 0.0;
  Team neighbours = neighbours_in(team);
  meet(neighbours);
  double total = span.tree->weight ? add_up(team, span.n, [&](int i) { return span.weight(i); }) : span.n;
  double scale = scale_below(total, -1);
  for (int output = 0; output < task.n_outputs; ++output) {
    if (const i64* start = task.class_start) {
      impurity += class_shares(team, task, span, output, out + 2 + start[output], start[output + 1] - start[output]);
      continue;
    }
    auto average = [&](auto term) {
      auto weighted = [&](int i) { return term(span.target(task, output, i)) * (span.weight(i) * scale); };
      return add_up(team, span.n, weighted) / (total * scale);
    };
    double value = span.target(task, output, 0);
    bool is_absolute = task.criterion == ABSOLUTE_CRITERION;
    if (sum_over(team, span.n, [&](int i) { return span.target(task, output, i) != value; })) {
      value = is_absolute ? median_of(team, task, span, output, total) : average([](double y) { return y; });
      impurity += average([&](double y) {
        if (task.criterion == POISSON_CRITERION) return y * plain_log(most(y / value, TINY)) - (y - value);
        return is_absolute ? fabs(y - value) : (y - value) * (y - value);
      });
    }
    if (!neighbours.rank) out[2 + output] = value;
  }
  if (!neighbours.rank) out[0] = total, out[1] = most(impurity, 0.0) / task.n_outputs;
  meet(neighbours);
  return out;
}

// Targets that share the node's weight equally.
DEVICE void write_points(Team team, const Task& task, const Span& span, Branch& node) {
  bool takes_all = span.tree->is_whole && node.weight <= task.n_points;
  int count = node.n_points = takes_all ? (int)node.weight : task.n_points, *points = from_pool<int>(team, task, count);
  if (!(node.points = points)) return;
  double offset = takes_all ? 0.5 : uniform(draw(span.tree->seed, 1), span.start - node.tree * task.n_rows);
  double gap = node.weight / count;
  Ascending units = sort_targets(team, task, span, 0, node.weight);
  with_running_sums(team, span.n, units, [&](int place, i64 through) {
    auto n_below = [&](i64 reached) {
      return count_below(count, [&](int point) { return (point + offset) * gap < reached / units.scale; });
    };
    int stop = place + 1 == span.n ? count : n_below(through);
    for (int point = n_below(through - units(place)); point < stop; ++point) points[point] = units.rank(place);
  });
}
