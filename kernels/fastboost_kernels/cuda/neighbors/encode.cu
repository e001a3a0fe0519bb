// Prepares rows and queries for a search.
#include "rows.cuh"

KERNEL flag_not_finite(Matrix matrix, int* flag) {
  bool is_finite = true;
  FOR_EACH_IN_GRID(i, matrix.n_rows * matrix.n_columns) {
    is_finite &= matrix.is_float32 ? (((const unsigned*)matrix.start)[i] & 0x7f800000) != 0x7f800000
                                   : (((const i64*)matrix.start)[i] & INFINITY_BITS) != INFINITY_BITS;
  }
  if (!is_finite) *flag = 1;
}

KERNEL find_divisors(Matrix matrix, double* divisors) {
  FOR_EACH_IN_GRID(number, matrix.n_rows) {
    Row row(matrix, number);
    double top = 0.0, total = 0.0;
    row.over_columns([&](int, double value) { top = most(top, fabs(value)); });
    if (top) row.over_columns([&](int, double value) { total += (value / top) * (value / top); });
    divisors[2 * number] = top, divisors[2 * number + 1] = sqrt(total);
  }
}

DEVICE double join(i64 metric, double a, double b) { return metric == CHEBYSHEV_METRIC ? most(a, b) : a + b; }

// A warp takes a row. Queries are the codes that have `points`.
KERNEL encode(Matrix matrix, Space space, Codes codes) {
  bool is_squared = space.metric != MANHATTAN_METRIC && space.metric != CHEBYSHEV_METRIC;
  for (i64 position = grid_warp(); position < codes.n_rows; position += grid_warps()) {
    Row row(matrix, number_at(matrix, position));
    double total = 0.0;
    for (i64 column = lane(); column < codes.width; column += 32) {
      double moved = 0.0;
      if (column < matrix.n_columns) {
        double value = row.unit(row.at(column));
        if (codes.points) codes.points[position * matrix.n_columns + column] = value;
        moved = (value - space.centre[column]) * space.scale;
      }
      // The exponent and ten bits of mantissa, rounded to the nearest.
      i64 kept = (bits_of(least(fabs(moved), LARGEST_CODE)) + (1LL << 41)) >> 42;
      bool is_zero = fabs(moved) < SMALLEST_CODE;
      codes.values[position * codes.width + column] = is_zero ? 0 : (moved < 0) << 15 | (kept - ((1023 - 15) << 10));
      double size = is_zero ? 0.0 : float_from_bits(kept << 42);
      total = join(space.metric, total, is_squared ? size * size : size);
    }
    for (int step = 16; step; step >>= 1) total = join(space.metric, total, __shfl_xor_sync(ALL_LANES, total, step));
    if (lane() == 0 && codes.points) codes.lengths[position] = is_squared ? sqrt(total) : total;
    if (lane() == 0 && !codes.points) codes.terms[position] = 0.5 * total;
  }
}
