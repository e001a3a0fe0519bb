// The filter: scores a tile of queries by rows in registers, and writes one bit for each pair.
//
// A warp takes 32 queries by 128 rows. With g = lane / 4 and t = lane % 4, a thread has the warp's queries g, g + 8,
// g + 16 and g + 24, and its rows 32t to 32t + 31.
#include "instructions.cuh"

#define LINE_PIECES 4  // a line is one step of one query or row
#define STAGE_PIECES (STAGE_BYTES / 16)
#define THREAD_PIECES (STAGE_PIECES / FILTER_THREADS)
#define UNROLLED_FOR(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)

typedef float Scores[4][32];

// `Norm` adds a step to the scores, and makes of each a margin, which is negative for a row out of reach.
template <class Norm> DEVICE void mark_tile(const Codes& rows, const Codes& queries, const Round& round) {
  // Blocks that run together share their rows, and the queries stay in the L2 cache.
  unsigned n_query_tiles = (queries.n_rows + TILE_QUERIES - 1) / TILE_QUERIES;
  i64 first_query = blockIdx.x % n_query_tiles * TILE_QUERIES, offset = (i64)(blockIdx.x / n_query_tiles) * TILE_ROWS;
  int n_steps = rows.width / STEP_COLUMNS;

  // A stage holds the queries' lines, then the rows'. Past the end of either, the last one is repeated.
  Piece* stages = (Piece*)shared_memory();
  const Piece* sources[THREAD_PIECES];
  UNROLLED_FOR(i, THREAD_PIECES) {
    int line = (i * FILTER_THREADS + threadIdx.x) / LINE_PIECES;
    const unsigned short* values =
        i * FILTER_THREADS < TILE_QUERIES * LINE_PIECES
            ? queries.values + least(first_query + line, queries.n_rows - 1) * rows.width
            : rows.values + least(round.start + offset + line - TILE_QUERIES, round.stop - 1) * rows.width;
    sources[i] = (const Piece*)values + threadIdx.x % LINE_PIECES;
  }
  auto fetch = [&](int step) {
    Piece* to = stages + step % STAGES * STAGE_PIECES + threadIdx.x;
    if (step < n_steps) UNROLLED_FOR(i, THREAD_PIECES) start_copy(to + i * FILTER_THREADS, sources[i] + step * LINE_PIECES);
    end_group();
  };
  UNROLLED_FOR(step, STAGES - 1) fetch(step);

  int warp_query = threadIdx.x / 64 * 32, warp_row = threadIdx.x / 32 % 2 * 128;
  i64 own_query = first_query + warp_query + lane() / 4, own_offset = offset + warp_row + lane() % 4 * 32;
  float limits[4];
  Piece half_squares[8];
  UNROLLED_FOR(i, 4) limits[i] = queries.terms[least(own_query + 8 * i, queries.n_rows - 1)];
  UNROLLED_FOR(j, 8) half_squares[j] = ((const Piece*)(rows.terms + round.start + own_offset))[j];
  Scores scores = {};
  for (int step = 0; step < n_steps; ++step) {
    await_groups<STAGES - 2>();
    __syncthreads();  // this step has arrived, and all are done with the stage that is fetched into
    fetch(step + STAGES - 1);
    const Piece* lines = stages + step % STAGES * STAGE_PIECES;
    if (first_query + warp_query < queries.n_rows) {
      Norm::add(scores, lines + warp_query * LINE_PIECES, lines + (TILE_QUERIES + warp_row) * LINE_PIECES);
    }
  }

  UNROLLED_FOR(i, 4) {
    unsigned signs = 0;
    UNROLLED_FOR(j, 32) {
      int row = 31 - j;
      float margin = Norm::margin(scores[i][row], limits[i], __uint_as_float(half_squares[row / 4].words[row % 4]));
      signs = signs << 1 | __float_as_uint(margin) >> 31;
    }
    i64 query = own_query + 8 * i;
    if (query < queries.n_rows) ((unsigned*)(round.marks + query * round.n_words))[own_offset / 32] = ~signs;
  }
}
