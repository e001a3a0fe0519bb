// The criteria that sums can score.
#include "tree.cuh"

DEVICE double x_log_x(double whole) { return whole * plain_log(whole); }

// A class's weight, or the targets' sum, from summed words.
DEVICE double plane_sum(const Sample& sample, i64 words) {
  if (sample.scale.layout == PACKED) return to_float(words >> sample.scale.mass_bits);
  return to_float(sample.has_runs() ? sample.units_of(words) : words);
}

// What is known of one cut, after some of the planes.
struct Terms {
  i64 mass = 0;  // on the left
  double first = 0.0, second = 0.0;
  double last_sum = 0.0;

  DEVICE double left_weight(const Sample& sample) const { return to_float(mass >> sample.scale.count_bits); }

  DEVICE void add(const Sample& sample, int number, i64 words) {
    int layout = sample.scale.layout;
    if (layout <= ENTROPY_RUNS || number == 0) mass += sample.mass_of(words);
    if (number < sample.first_scored_plane()) return;
    double left = last_sum = plane_sum(sample, words), total = sample.planes[number].total, right = total - left;
    double weight = left_weight(sample), right_weight = sample.total - weight;
    if (layout == GINI_RUNS) {
      first += left * left, second += right * right;
    } else if (sample.has_entropy()) {
      first += x_log_x(left) + x_log_x(right);
    } else if (layout == POISSON_WORDS) {
      double mean = total / sample.total;
      first += left * plain_log(left / (weight * mean)) + right * plain_log(right / (right_weight * mean));
      if (!(left * right > 0.0)) second = infinity();
    } else {
      double gap = left * right_weight - right * weight;
      first += gap * gap;
    }
  }
};

DEVICE bool sides_suffice(const Sample& sample, i64 mass) {
  double weight = to_float(mass >> sample.scale.count_bits);
  i64 count = mass & ((1LL << sample.scale.count_bits) - 1);
  return least(weight, sample.total - weight) >= sample.min_weight && least(count, sample.n - count) >= sample.min_count;
}

// Whether the two sides' values, in fixed point, obey a monotonic constraint and the node's bounds.
DEVICE bool keeps_order(const Sample& sample, int direction, double left, double right) {
  double lower = (sample.lower - sample.scale.centre) * sample.scale.target_scale;
  double upper = (sample.upper - sample.scale.centre) * sample.scale.target_scale;
  return left >= lower && right >= lower && left <= upper && right <= upper && (right - left) * direction >= 0.0;
}

// Not negative; or -1 if the cut is not allowed.
DEVICE double gain_of(const Task& task, const Sample& sample, int direction, const Terms& terms) {
  if (!sides_suffice(sample, terms.mass)) return -1.0;
  double left = terms.left_weight(sample), right = sample.total - left, gain;
  if (direction) {
    double right_sum = sample.planes[sample.n_planes - 1].total - terms.last_sum;
    if (!keeps_order(sample, direction, terms.last_sum / left, right_sum / right)) return -1.0;
  }
  if (sample.scale.layout == GINI_RUNS) {
    gain = (terms.first * right + terms.second * left) / (left * right) - sample.parent_score;
  } else if (sample.has_entropy()) {
    gain = terms.first - (x_log_x(left) + x_log_x(right)) * task.n_outputs - sample.parent_score;
  } else if (sample.scale.layout == POISSON_WORDS) {
    if (terms.second != 0.0) return -1.0;
    gain = terms.first;
  } else {
    gain = terms.first / (left * right * sample.total);
  }
  return gain > 0.0 ? gain : 0.0;
}
