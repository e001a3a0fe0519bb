// The twin of cpu/losses.py. Rows count from the start of the objective's part; nothing here is weighted.
#include "arithmetic.cuh"

struct alignas(16) Derivatives {
  double gradient, hessian;
};

// What brings a tree's weighted derivatives to fixed point, once their rough sums are known.
DEVICE Derivatives scales_of(const Fit& fit) {
  const Progress& progress = *fit.progress;
  double rough_gradient = scale_below(float_from_bits(progress.largest_gradient), ROUGH_BITS);
  double rough_hessian = scale_below(float_from_bits(progress.largest_hessian), ROUGH_BITS);
  return {scale_below((double)(progress.rough_sizes + fit.n_training) / rough_gradient, GRADIENT_BITS),
          scale_below((double)(progress.rough_hessians + fit.n_training) / rough_hessian * HESSIAN_ROOM, HESSIAN_BITS)};
}

DEVICE double target_of(const Objective& loss, i64 output, i64 row) {
  return loss.y[(int)output % (int)loss.n_targets * loss.n_rows + row];
}

DEVICE double score_of(const Fit& fit, const Objective& loss, i64 output, i64 row) {
  return fit.scores[output * fit.n_rows + loss.first_row + row];
}

DEVICE Derivatives derivatives_of(const Fit& fit, const Objective& loss, i64 output, i64 row) {
  double y = target_of(loss, output, row), raw = score_of(fit, loss, output, row);
  switch (loss.kind) {
    case SQUARED_LOSS: return {raw - y, 1.0};
    case QUANTILE_LOSS: {
      double quantile = loss.quantiles[output], excess = raw - y;
      return {excess < 0 ? -quantile * loss.slope : excess > 0 ? (1.0 - quantile) * loss.slope : excess, 1.0};
    }
    case HUBER_LOSS: return {clip(raw - y, -loss.delta, loss.delta), 1.0};
    case POISSON_LOSS: {
      double mean = plain_exp(raw);
      return {mean - y, mean};
    }
    case GAMMA_LOSS: {
      double ratio = y * plain_exp(-raw);
      return {1.0 - ratio, ratio};
    }
    case BINOMIAL_LOSS: {
      double sign = 1.0 - 2.0 * y, wrong = 1.0 / (1.0 + plain_exp(-sign * raw));
      return {sign * wrong, wrong * (1.0 - wrong)};
    }
    case EXPONENTIAL_LOSS: {
      double sign = 1.0 - 2.0 * y, size = plain_exp(sign * raw);
      return {sign * size, size};
    }
    case MULTINOMIAL_LOSS: {
      double probability = plain_exp(raw - loss.normalisers[row]);
      return {y == output ? probability - 1.0 : probability, probability * (1.0 - probability)};
    }
    default: {
      double hessian = loss.given[(loss.n_outputs + output) * loss.n_rows + row];
      return {loss.given[output * loss.n_rows + row], hessian < 0 ? 0.0 : hessian};
    }
  }
}

DEVICE double loss_of(const Fit& fit, const Objective& loss, i64 output, i64 row) {
  double y = target_of(loss, output, row), raw = score_of(fit, loss, output, row);
  switch (loss.kind) {
    case SQUARED_LOSS: return 0.5 * (y - raw) * (y - raw);
    case QUANTILE_LOSS:
      return (y - raw) * ((y > raw ? loss.quantiles[output] : loss.quantiles[output] - 1.0) * loss.slope);
    case HUBER_LOSS: {
      double clipped = clip(y - raw, -loss.reported_deltas[output], loss.reported_deltas[output]);
      return clipped * (y - raw - 0.5 * clipped);
    }
    case POISSON_LOSS: return plain_exp(raw) - y * raw;
    case GAMMA_LOSS: return raw + y * plain_exp(-raw);
    case BINOMIAL_LOSS: {
      double margin = (1.0 - 2.0 * y) * raw;
      return (margin > 0 ? margin : 0.0) + plain_log(1.0 + plain_exp(-fabs(margin)));
    }
    case EXPONENTIAL_LOSS: return plain_exp((1.0 - 2.0 * y) * raw);
    default: return y == output ? loss.normalisers[loss.first_row + row] - raw : 0.0;
  }
}
