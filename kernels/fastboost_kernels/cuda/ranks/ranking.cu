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

// `places` are those of the distinct keys among the sorted columns. A category's feature comes with its `n_values`.
KERNEL describe_columns(RankedColumn* features, i64 n_columns, i64 n_rows, i64* distinct, const i64* places, i64 n_places,
                        int* ranks) {
  auto start_of = [&](i64 column) { return count_below(n_places, [&](int i) { return places[i] < column * n_rows; }); };
  FOR_EACH_IN_GRID(column, n_columns) {
    RankedColumn& feature = features[column];
    int start = start_of(column), stop = start_of(column + 1);
    feature.ranks = ranks + column * n_rows, feature.has_missing = distinct[stop - 1] == SIZE_BITS;
    if (!feature.n_values) feature.keys = distinct + start, feature.n_values = stop - start - feature.has_missing;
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
