// Derivatives and the statistics that scale them, and the summed loss. Histograms round them as they read.
#include "losses.cuh"

KERNEL normalise_softmax(Fit fit, Objective loss) {
  FOR_EACH_IN_GRID(row, fit.n_rows) {
    double top = -infinity(), total = 0.0;
    for (i64 output = 0; output < loss.n_outputs; ++output) top = most(top, score_of(fit, loss, output, row));
    for (i64 output = 0; output < loss.n_outputs; ++output) total += plain_exp(score_of(fit, loss, output, row) - top);
    loss.normalisers[row] = top + plain_log(total);
  }
}

// Lists a subsample's rows for the root. Each warp reserves room for many rows at once.
KERNEL draw_rows(Fit fit, Rules rules, i64 round) {
  for (i64 first = grid_warp() * 1024LL; first < fit.n_training; first += grid_warps() * 1024LL) {
    unsigned drawn = 0;
    for (int k = 0; k < 32; ++k) {
      i64 row = first + 32 * k + lane();
      drawn |= (unsigned)(row < fit.n_training && is_drawn(rules, round, row)) << k;
    }
    i64 place = over_warp<Sum>(__popc(drawn));
    place = __shfl_sync(ALL_LANES, lane() ? 0 : add_atomically(&fit.progress->n_drawn, place), 0);
    for (int k = 0; k < 32; ++k) {
      unsigned lanes = __ballot_sync(ALL_LANES, drawn >> k & 1);
      if (drawn >> k & 1) fit.rows[place + __popc(lanes & ((1u << lane()) - 1))] = first + 32 * k + lane();
      place += __popc(lanes);
    }
  }
}

KERNEL find_derivatives(Fit fit, Rules rules, Objective loss, i64 round, i64 output) {
  i64 largest_gradient = 0, largest_hessian = 0;
  FOR_EACH_IN_GRID(row, fit.n_training) {
    Derivatives pair = {0.0, 0.0};
    if (is_drawn(rules, round, row)) pair = derivatives_of(fit, loss, output, row);
    if (loss.weight) pair = {pair.gradient * loss.weight[row], pair.hessian * loss.weight[row]};
    ((Derivatives*)fit.derivatives)[row] = pair;
    largest_gradient = most(largest_gradient, bits_of(pair.gradient) & SIZE_BITS);
    largest_hessian = most(largest_hessian, bits_of(pair.hessian) & SIZE_BITS);
  }
  over_grid<Largest>(&fit.progress->largest_gradient, largest_gradient);
  over_grid<Largest>(&fit.progress->largest_hessian, largest_hessian);
}

KERNEL sum_roughly(Fit fit) {
  Progress& progress = *fit.progress;
  double gradient_scale = scale_below(float_from_bits(progress.largest_gradient), ROUGH_BITS);
  double hessian_scale = scale_below(float_from_bits(progress.largest_hessian), ROUGH_BITS);
  i64 sizes = 0, hessians = 0, squares = 0;
  FOR_EACH_IN_GRID(row, fit.n_training) {
    Derivatives pair = ((Derivatives*)fit.derivatives)[row];
    double size = fabs(pair.gradient) * gradient_scale;
    sizes += to_fixed(size);
    squares += to_fixed(size * size * power_of_two(-ROUGH_BITS));
    hessians += to_fixed(pair.hessian * hessian_scale);
  }
  over_grid<Sum>(&progress.rough_sizes, sizes);
  over_grid<Sum>(&progress.rough_hessians, hessians);
  over_grid<Sum>(&progress.rough_squares, squares);
}

// Leaves a repeated row with derivatives that the histograms' rounding does not change.
KERNEL round_repeats(Fit fit, Rules rules, Objective loss, i64 round, i64 output) {
  Derivatives scales = scales_of(fit);
  FOR_EACH_IN_GRID(row, fit.n_training) {
    double weight = loss.weight[row];
    if (weight > MOST_REPEATS || (double)to_fixed(weight) != weight || !is_drawn(rules, round, row)) continue;
    Derivatives pair = derivatives_of(fit, loss, output, row);
    ((Derivatives*)fit.derivatives)[row] = {(double)to_fixed(pair.gradient * scales.gradient) * weight / scales.gradient,
                                            (double)to_fixed(pair.hessian * scales.hessian) * weight / scales.hessian};
  }
}

KERNEL find_losses(Fit fit, Objective loss, LossSum* sum) {
  i64 largest = 0;
  FOR_EACH_IN_GRID(row, loss.n_rows) {
    double total = 0.0;
    for (i64 output = 0; output < loss.n_outputs; ++output) total += loss_of(fit, loss, output, row);
    fit.derivatives[row] = total = loss.weight ? total * loss.weight[row] : total;
    largest = most(largest, bits_of(total) & SIZE_BITS);
  }
  over_grid<Largest>(&sum->largest, largest);
}

KERNEL sum_losses(Fit fit, Rules rules, Objective loss, LossSum* sum) {
  double scale = scale_below(float_from_bits(sum->largest), rules.sum_bits);
  i64 total = 0;
  FOR_EACH_IN_GRID(row, loss.n_rows) total += to_fixed(fit.derivatives[row] * scale);
  over_grid<Sum>(&sum->total, total);
  if (grid_thread() == 0) sum->scale = scale;
}
