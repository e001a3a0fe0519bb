// Ranks a group of columns. CuPy sorts their keys in between.
#include "../reading.cuh"
#include "tree.cuh"

KERNEL read_keys(DeviceTable table, i64 first, i64 n_columns, i64* keys, i64* first_infinite) {
  FOR_EACH_IN_GRID(i, n_columns * table.n_rows) {
    i64 column = first + i / table.n_rows;
    double x = read_value(table, row_at(table, i % table.n_rows), column) + 0.0;
    if (size_bits(x) == INFINITY_BITS) atomicMin(first_infinite, column);
    keys[i] = x != x ? SIZE_BITS : order_key(bits_of(x));
  }
}

// Column c's distinct keys end at `ends[c]`. A category's feature comes with its `n_values`.
KERNEL describe_columns(RankedColumn* features, i64 n_columns, i64 n_rows, i64* distinct, const i64* ends, int* ranks) {
  FOR_EACH_IN_GRID(column, n_columns) {
    RankedColumn& feature = features[column];
    i64 start = column ? ends[column - 1] : 0;
    feature.ranks = ranks + column * n_rows, feature.has_missing = distinct[ends[column] - 1] == SIZE_BITS;
    if (!feature.n_values) feature.keys = distinct + start, feature.n_values = ends[column] - start - feature.has_missing;
  }
}

KERNEL write_ranks(const RankedColumn* features, i64 n_columns, i64 n_rows, const i64* keys) {
  FOR_EACH_IN_GRID(i, n_columns * n_rows) {
    const RankedColumn& feature = features[i / n_rows];
    i64 key = keys[i];
    feature.ranks[i % n_rows] = feature.keys ? count_below(feature.n_values, [&](int rank) { return feature.keys[rank] < key; })
                                : key == SIZE_BITS ? feature.n_values : (int)float_from_bits(order_key(key));
  }
}
