// AdaBoost's round, after its learner has predicted. The twin of cpu/reweighting.py, in cooperative launches.
// A thread keeps to its own rows throughout, so only sums make it wait.
#include "team.cuh"

DEVICE void normalise(Team team, const Weights& weights) {
  double scale = 1 / add_up(team, weights.n_rows, [&](int i) { return weights.shares[i]; });
  fill(team, weights.shares, weights.n_rows, [&](int i) { return most(LEAST_WEIGHT, weights.shares[i] * scale); });
  if (!weights.class_factors) return;
  fill(team, weights.weight, weights.n_rows, [&](int i) { return weights.shares[i] * weights.class_factors[(i64)weights.y[i]]; });
}

// Turns predictions into misses. Returns the worst that a miss can be.
DEVICE double judge(Team team, const Weights& weights) {
  double* misses = weights.misses;
  if (weights.miss == WRONG_CLASS_MISS) {
    fill(team, misses, weights.n_rows, [&](int i) { return (misses[i] != weights.y[i]) | (weights.weight[i] == 0); });
    return 1.0;
  }
  auto distance = [&](int i) { return fabs(0.5 * misses[i] - 0.5 * weights.y[i]); };
  i64 largest = largest_size(team, weights.n_rows, distance);
  stream(team, weights.n_rows, distance, [&](int i, double own) {
    double share = own / (largest ? float_from_bits(largest) : 1.0);
    misses[i] = weights.miss == SQUARE_MISS ? share * share : weights.miss == EXPONENTIAL_MISS ? 1.0 - plain_exp(-share) : share;
  });
  return weights.miss == EXPONENTIAL_MISS ? 1.0 - plain_exp(-1.0) : 1.0;
}

KERNEL __launch_bounds__(TEAM_THREADS) begin(Weights weights) { normalise(grid_team(weights.desks), weights); }

KERNEL __launch_bounds__(TEAM_THREADS) reweight(Weights weights) {
  Team team = grid_team(weights.desks);
  double *shares = weights.shares, *misses = weights.misses, worst = judge(team, weights);
  double total = add_up(team, weights.n_rows, [&](int i) { return shares[i]; });
  double error = add_up(team, weights.n_rows, [&](int i) { return shares[i] * misses[i]; }) / total;
  bool is_last = error == 0 || error >= 1 - 1.0 / weights.n_classes - CHANCE_SLACK;
  double odds = (1 - error) / most(error, 1e-280) * (weights.n_classes - 1);
  double say = is_last ? error == 0 : weights.learning_rate * plain_log(odds);
  if (!team.rank) weights.verdict[0] = error, weights.verdict[1] = say, weights.verdict[2] = !is_last;
  if (is_last) return;
  double shrinkage = plain_exp(-say);
  fill(team, shares, weights.n_rows, [&](int i) {
    return shares[i] * (weights.miss != WRONG_CLASS_MISS ? plain_exp(say * (misses[i] - worst)) : misses[i] ? 1.0 : shrinkage);
  });
  normalise(team, weights);
}
