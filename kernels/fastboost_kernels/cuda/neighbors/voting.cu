// The twin of cpu/neighbors/voting.py. One thread takes a query, so that its sums keep their order.
#include "../threads.cuh"

// `out` starts as zeros.
KERNEL vote(Count count, double* out, int* has_void) {
  FOR_EACH_IN_GRID(query, count.n_queries) {
    double *sums = out + query * count.n_columns, total = 0.0;
    for (i64 first = query * count.k, at = first; at < first + count.k; ++at) {
      i64 row = count.rows[at];
      double say = count.says ? count.says[at] : 1.0;
      if (count.by_distance) say = say == count.says[first] ? 1.0 : count.says[first] / say;
      if (count.weight) say *= count.weight[row];
      total += say;
      for (i64 output = 0; output < count.n_outputs; ++output) {
        i64 cell = row * count.n_outputs + output;
        if (count.are_classes) sums[((const int*)count.values)[cell]] += say;
        else sums[output] += say * ((const double*)count.values)[cell];
      }
    }
    for (i64 column = 0; column < count.n_columns; ++column) sums[column] /= total;
    if (total == 0) *has_void = 1;
  }
}
