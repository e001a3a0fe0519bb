// The Manhattan and Chebyshev filters, in float32. A margin is the query's limit less the distance of the codes.
#include "tiles.cuh"

template <bool IS_SUM> struct Gaps {
  static DEVICE void add(Scores& scores, const Piece* queries, const Piece* rows) {
    const int LINE_PAIRS = STEP_COLUMNS / 2;
    const unsigned* own_queries = (const unsigned*)queries + lane() / 4 * LINE_PAIRS;
    const unsigned* own_rows = (const unsigned*)rows + lane() % 4 * 32 * LINE_PAIRS;
#pragma unroll 1
    for (int turn = 0; turn < LINE_PAIRS; ++turn) {
      int pair = turn ^ lane() % 4;  // the four rows that a warp reads at once then lie in different banks
      float low[4], high[4];
      UNROLLED_FOR(i, 4) {
        unsigned word = own_queries[8 * i * LINE_PAIRS + pair];
        low[i] = from_half(word), high[i] = from_half(word >> 16);
      }
      UNROLLED_FOR(j, 32) {
        unsigned word = own_rows[j * LINE_PAIRS + pair];
        float row_low = from_half(word), row_high = from_half(word >> 16);
        UNROLLED_FOR(i, 4) {
          float a = fabsf(low[i] - row_low), b = fabsf(high[i] - row_high);
          scores[i][j] = IS_SUM ? scores[i][j] + a + b : fmaxf(fmaxf(scores[i][j], a), b);
        }
      }
    }
  }

  static DEVICE float margin(float score, float limit, float) { return limit - score; }
};

KERNEL __launch_bounds__(FILTER_THREADS) mark_manhattan(Codes rows, Codes queries, Round round) {
  mark_tile<Gaps<true>>(rows, queries, round);
}

KERNEL __launch_bounds__(FILTER_THREADS) mark_chebyshev(Codes rows, Codes queries, Round round) {
  mark_tile<Gaps<false>>(rows, queries, round);
}
