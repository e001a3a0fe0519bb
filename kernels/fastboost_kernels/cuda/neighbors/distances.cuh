// The twin of cpu/neighbors/distances.py and roots.py, operation for operation. One thread measures a pair.
#include "rows.cuh"

#define LN2_HIGH 0.6931471803691238
#define LN2_LOW 1.9082149292705877e-10

DEVICE double root_of(double total, double p) {
  i64 k = (bits_of(total) - 0x3FE6A09E667F3BCDLL) >> 52;
  double f = float_from_bits(bits_of(total) - (i64)((u64)k << 52)) - 1.0, s = f / (f + 2.0), series = 0.0;
#pragma unroll
  for (int n = 21; n > 1; n -= 2) series = s * s * (2.0 / n + series);
  double small = s * (series - f), per_p = 1.0 / p;
  i64 exponent = to_fixed(((double)k + (f + small) * 1.4426950408889634) * per_p);
  double left = (double)k - (double)exponent * p;
  double high = (double)to_fixed((left * LN2_HIGH + (f + small)) * per_p * 1048576.0) / 1048576.0;
  double low = (((left * LN2_HIGH - high * p) + f) + (small + left * LN2_LOW)) * per_p;
  double r = high + low, tail = 1.0;
#pragma unroll
  for (int n = 14; n > 2; --n) tail = 1.0 + tail * (r * (1.0 / n));
  return ((1.0 + high) + (low + 0.5 * r * r * tail)) * power_of_two(exponent);
}

__device__ __noinline__ double power_of(double size, double p) {
  if (p <= LARGEST_WHOLE_POWER && p == (int)p) {
    double power = size;
    for (int i = 1; i < (int)p; ++i) power *= size;
    return power;
  }
  double exponent = p * plain_log(size);
  return size < 1e-307 || exponent < -708 ? 0.0 : plain_exp(exponent);
}

DEVICE double cosine_distance(const double* point, bool is_point_zero, const Row& row) {
  if (is_point_zero || !row.top) return 1.0;
  double product = 0.0;
  row.over_columns([&](int column, double value) { product += point[column] * row.unit(value); });
  if (1 - product >= NEAR_COSINE) return least(1 - product, 2.0);
  return 0.5 * row.lane_sum([&](int column, double value) {
    double gap = point[column] - row.unit(value);
    return gap * gap;
  });
}

DEVICE double distance_between(const Space& space, const double* point, bool is_point_zero, const Row& row) {
  int metric = space.metric;
  if (metric == COSINE_METRIC) return cosine_distance(point, is_point_zero, row);
  auto gap = [&](int column, double value) { return fabs(point[column] - value); };
  if (metric == MANHATTAN_METRIC) return row.lane_sum(gap);
  bool is_minkowski = metric == MINKOWSKI_METRIC;
  double p = is_minkowski ? space.p : 2.0;
  auto root = [&](double total) { return is_minkowski ? root_of(total, p) : sqrt(total); };
  if (metric != CHEBYSHEV_METRIC) {
    double total = is_minkowski ? row.lane_sum([&](int j, double value) { return power_of(gap(j, value), p); })
                                : row.lane_sum([&](int j, double value) { return gap(j, value) * gap(j, value); });
    if (metric == SQUARED_METRIC) return total;
    if (SMALLEST_SUM <= total && total <= 1 / SMALLEST_SUM) return root(total);
  }
  double widest = 0.0;
  row.over_columns([&](int column, double value) { widest = most(widest, gap(column, value)); });
  if (metric == CHEBYSHEV_METRIC || widest == 0 || widest == infinity()) return widest;
  return root(row.lane_sum([&](int j, double value) { return power_of(gap(j, value) / widest, p); })) * widest;
}
