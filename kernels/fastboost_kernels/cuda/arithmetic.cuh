// The twin of cpu/arithmetic.py, operation for operation.
#include "threads.cuh"

#define ROUNDER 6755399441055744.0
#define SIZE_BITS 0x7fffffffffffffffLL
#define INFINITY_BITS (0x7ffLL << 52)

DEVICE i64 bits_of(double x) { return __double_as_longlong(x); }
DEVICE double float_from_bits(i64 bits) { return __longlong_as_double(bits); }
DEVICE double infinity() { return float_from_bits(INFINITY_BITS); }
DEVICE double power_of_two(i64 exponent) { return float_from_bits((1023 + exponent) << 52); }
DEVICE double clip(double x, double lower, double upper) { return x < lower ? lower : x > upper ? upper : x; }
DEVICE i64 to_fixed(double x) { return bits_of(x + ROUNDER) - bits_of(ROUNDER); }
DEVICE i64 order_key(i64 bits) { return bits ^ ((bits >> 63) & SIZE_BITS); }

DEVICE double scale_below(double size, i64 n_bits) {
  return power_of_two(least(n_bits - ((bits_of(size) >> 52) - 1022), 1000LL));
}

DEVICE double plain_exp(double x) {
  x = clip(x, -708.0, 708.0);
  double shifted = x * 1.4426950408889634 + ROUNDER, k = shifted - ROUNDER;
  double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10, r2 = r * r;
  double even =
      1.0 / 2 + r2 * (1.0 / 24 + r2 * (1.0 / 720 + r2 * (1.0 / 40320 + r2 * (1.0 / 3628800 + r2 * (1.0 / 479001600)))));
  double odd = 1.0 / 6 + r2 * (1.0 / 120 + r2 * (1.0 / 5040 + r2 * (1.0 / 362880 + r2 * (1.0 / 39916800))));
  return (1.0 + (r + r2 * (even + r * odd))) * float_from_bits(((u64)bits_of(shifted) + 1023) << 52);
}

DEVICE double plain_log(double x) {
  i64 k = (bits_of(x) - 0x3FE6A09E667F3BCDLL) >> 52;
  double mantissa = float_from_bits(bits_of(x) - (i64)((u64)k << 52));
  double s = (mantissa - 1.0) / (mantissa + 1.0), z = s * s;
  double tail = 1.0 / 11 + z * (1.0 / 13 + z * (1.0 / 15 + z * (1.0 / 17 + z * (1.0 / 19))));
  double series = z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * tail))));
  return (double)k * 0.6931471805599453 + 2.0 * (s + s * series);
}

DEVICE i64 draw(i64 key, i64 counter) {
  u64 z = (u64)key + (u64)(counter + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return (z ^ (z >> 31)) >> 1;
}

DEVICE double uniform(i64 key, i64 counter) { return (double)(draw(key, counter) >> 13) * power_of_two(-50); }

// Draw 0 of a round picks its rows, and draw 1 + k is the root of output k's tree.
DEVICE i64 draw_of_round(const Rules& rules, i64 round, i64 counter) { return draw(draw(rules.seed, round), counter); }

DEVICE bool is_drawn(const Rules& rules, i64 round, i64 row) {
  return rules.subsample >= 1 || uniform(draw_of_round(rules, round, 0), row) < rules.subsample;
}
