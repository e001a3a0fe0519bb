// Reads a row as float64, and for cosine as a unit row.
#include "../reading.cuh"

// What one load fetches.
struct alignas(16) Piece {
  unsigned words[4];
};

DEVICE i64 number_at(const Matrix& matrix, i64 position) { return matrix.order ? matrix.order[position] : position; }

struct Row {
  const char* start;
  int n_columns;
  bool is_float32, is_in_pieces;
  double top, length;  // 0 if it is not to be divided

  DEVICE Row(const Matrix& matrix, i64 number) : n_columns(matrix.n_columns), is_float32(matrix.is_float32) {
    i64 n_bytes = matrix.n_columns * (is_float32 ? 4 : 8);
    start = (const char*)matrix.start + number * n_bytes;
    is_in_pieces = (matrix.start | n_bytes) % sizeof(Piece) == 0;
    top = matrix.divisors ? matrix.divisors[2 * number] : 0;
    length = matrix.divisors ? matrix.divisors[2 * number + 1] : 0;
  }

  DEVICE double at(i64 column) const {
    return is_float32 ? widen(((const unsigned*)start)[column]) : ((const double*)start)[column];
  }

  DEVICE double unit(double value) const { return top ? value / top / length : value; }

  // Calls `visit(lane, column, value)` in order, for all but the last n_columns % 8.
  template <class Visit> DEVICE void over_eights(Visit visit) const {
    for (int first = 0; first < (n_columns & -8); first += 8) {
      double values[8];
      if (is_in_pieces && is_float32) {
        const Piece* address = (const Piece*)start + first / 4;
        Piece pieces[2] = {address[0], address[1]};
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = widen(pieces[i / 4].words[i % 4]);
      } else if (is_float32) {
        unsigned words[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) words[i] = ((const unsigned*)start)[first + i];
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = widen(words[i]);
      } else {
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = ((const double*)start)[first + i];
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) visit(i, first + i, values[i]);
    }
  }

  // Calls `visit(column, value)` for every column in order.
  template <class Visit> DEVICE void over_columns(Visit visit) const {
    over_eights([&](int, int column, double value) { visit(column, value); });
#pragma unroll 1
    for (int column = n_columns & -8; column < n_columns; ++column) visit(column, at(column));
  }

  template <class Term> DEVICE double lane_sum(Term term) const {
    double lanes[8] = {};
    over_eights([&](int lane, int column, double value) { lanes[lane] += term(column, value); });
    double total = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
#pragma unroll 1
    for (int column = n_columns & -8; column < n_columns; ++column) total += term(column, at(column));
    return total;
  }
};
