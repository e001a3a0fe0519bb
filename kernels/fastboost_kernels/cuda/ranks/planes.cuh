// Makes a node the sample in hand: sums its planes, and says how finely to search it.
#include "amounts.cuh"
#include "gains.cuh"

// How far a target lies from the first row's, or any distance past `enough`.
DEVICE double target_spread(Team team, const Task& task, const Span& span, double enough) {
  if (task.class_start && task.n_outputs == 1) return span.target(task, 0, span.n - 1) - span.target(task, 0, 0);
  for (int n = least(span.n, team.size);; n = span.n) {
    i64 spread = 0;
    for (int output = 0; output < task.n_outputs; ++output) {
      FOR_TEAM(i, n) spread = most(spread, size_bits(span.target(task, output, i) - span.target(task, output, 0)));
    }
    double widest = float_from_bits(largest_of(team, spread));
    if (widest > enough || n == span.n) return widest;
  }
}

DEVICE void sum_planes(Team team, const Task& task, Sample& sample) {
  const i64* words = task.words + sample.start;
  int layout = sample.scale.layout, n_sums = layout == PACKED ? 1 : 1 + task.n_values;
  double score = 0.0;
  sample.n_planes = 0, sample.total = 0.0;
  for (int number = 0, start = 0; sample.has_runs() ? start < sample.n : number < n_sums; ++number) {
    Plane plane = {start, sample.n, words, 0.0, 0};
    if (sample.has_runs()) {
      i64 label = words[start] >> sample.scale.mass_bits;
      plane.stop = start = count_below(sample.n, [&](int i) { return words[i] >> sample.scale.mass_bits <= label; });
    } else {
      plane.words += number * task.n_positions;
    }
    i64 sum = sum_over(team, plane.stop - plane.start, [&](int i) { return sample.summand(plane.words[plane.start + i]); });
    plane.total = plane_sum(sample, sum);
    if (sample.has_runs() || number == 0) sample.total += to_float(sample.units_of(sum));
    if (sample.has_runs()) score += plane.total * plane.total;
    if (sum == 0 && (task.class_start || layout == POISSON_WORDS)) continue;
    if (!neighbours_in(team).rank) sample.planes[sample.n_planes] = plane;
    ++sample.n_planes;
  }
  meet(neighbours_in(team));
  sample.parent_score = score / sample.total;
  if (!sample.has_entropy()) return;
  sample.parent_score = -task.n_outputs * x_log_x(sample.total);
  for (int number = sample.first_scored_plane(); number < sample.n_planes; ++number) {
    sample.parent_score += x_log_x(sample.planes[number].total);
  }
}

// What a split of shuffled rows gains, times the sample's size.
DEVICE double find_noise(Team team, const Task& task, const Sample& sample) {
  const Plane* planes = sample.planes;
  if (sample.scale.layout == GINI_RUNS) return sample.total - sample.parent_score;
  if (sample.has_entropy()) return -sample.parent_score;
  if (sample.scale.layout == PACKED && task.class_start) return planes[0].total * (sample.total - planes[0].total) / sample.total;
  double noise = 0.0;
  for (int number = sample.first_scored_plane(); number < sample.n_planes; ++number) {
    double mean = planes[number].total / sample.total, variation = add_up(team, sample.n, [&](int i) {
      double weight = to_float(sample.units_of(planes[0].words[i]));
      double excess = plane_sum(sample, planes[number].words[i]) - weight * mean;
      return excess * excess / weight;
    });
    if (task.criterion == ABSOLUTE_CRITERION) variation = MEDIAN_NOISE * sqrt(variation * sample.total);
    noise += sample.scale.layout == POISSON_WORDS ? variation / (2 * mean) : variation;
  }
  return noise;
}

// The sample comes with its span, and its parent's scale unless it is a root. Returns whether it has a new one.
DEVICE bool prepare(Team team, const Task& task, Sample& sample, bool is_root, double spread) {
  sample.planes = (Plane*)task.planes + home_of(team) * (task.n_values + 1);
  bool is_stale = is_root || spread <= sample.scale.finest;
  while (true) {
    if (is_stale) {
      Scale scale;
      quantise(team, task, sample, &scale);
      sample.scale = scale;
    }
    sum_planes(team, task, sample);
    bool now_packs = sample.scale.layout != PACKED && can_pack(task, sample, (i64)sample.total);
    if (is_stale || !(now_packs || sample.total < sample.scale.lightest)) break;
    is_stale = true;
  }
  sample.size = sample.tree->is_whole ? (i64)sample.total : sample.n;
  sample.min_count = sample.scale.count_bits ? task.min_leaf_rows : 0;
  i64 n_buckets = least(most(1LL << bit_length(sample.size - 1), task.fewest_buckets), task.most_buckets);
  sample.n_buckets = sample.size > task.exact_size ? n_buckets : 0;
  sample.noise = task.has_categories && task.search != RANDOM_SEARCH ? find_noise(team, task, sample) / sample.size : 0.0;
  return is_stale;
}
