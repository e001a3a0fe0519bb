// The Euclidean filter, on tensor cores. A margin is the query's limit, less half the row's square, plus their product.
#include "tiles.cuh"

struct Products {
  // A product does not mind the order of its terms, so lane t takes piece t of both lines, with no transposition. Column n
  // of matrix j is row 32 (n / 2) + 2j + n % 2. Eight lanes thus read 128 adjacent bytes, and share no bank.
  static DEVICE void add(Scores& scores, const Piece* queries, const Piece* rows) {
    Piece own[4];
    UNROLLED_FOR(i, 4) own[i] = queries[8 * i * LINE_PIECES + lane()];
    rows += lane() / 8 * 32 * LINE_PIECES + lane() % 8;
    UNROLLED_FOR(j, 16) {
      Piece row = rows[2 * j * LINE_PIECES];
      UNROLLED_FOR(half, 2) UNROLLED_FOR(m, 2) {
        float *upper = scores[2 * m] + 2 * j, *lower = scores[2 * m + 1] + 2 * j;
        const unsigned *a = own[2 * m].words + 2 * half, *below = own[2 * m + 1].words + 2 * half, *b = row.words + 2 * half;
        multiply_add(upper[0], upper[1], lower[0], lower[1], a[0], below[0], a[1], below[1], b[0], b[1]);
      }
    }
  }

  static DEVICE float margin(float score, float limit, float half_square) { return score + (limit - half_square); }
};

KERNEL __launch_bounds__(FILTER_THREADS) mark(Codes rows, Codes queries, Round round) {
  mark_tile<Products>(rows, queries, round);
}
