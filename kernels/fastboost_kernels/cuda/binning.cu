// From a table to bins: by column for all rows, then by row, in tiles, for the training rows.
#include "reading.cuh"

KERNEL read_columns(DeviceTable table, const i64* columns, i64 n_columns, double* out) {
  FOR_EACH_IN_GRID(position, table.n_rows) {
    for (i64 k = 0; k < n_columns; ++k) {
      out[k * table.n_rows + position] = read_value(table, row_at(table, position), columns[k]);
    }
  }
}

KERNEL bin_rows(DeviceTable table, i64 n_columns, const double* edges, const i64* edge_start, const i64* codes,
                i64 first_row, unsigned char* has_missing) {
  FOR_EACH_IN_GRID(position, table.n_rows) {
    i64 row = row_at(table, position);
    for (i64 column = 0; column < n_columns; ++column) {
      const double* own_edges = edges + edge_start[column];
      int n_bins = edge_start[column + 1] - edge_start[column], bin = 0;
      double x = read_value(table, row, column);
      for (int span = n_bins; span > 1; span -= span >> 1) bin += own_edges[bin + (span >> 1) - 1] < x ? span >> 1 : 0;
      if (x != x) {
        bin = n_bins;
        if (!has_missing[column]) has_missing[column] = 1;
      }
      if (n_bins < 256) ((unsigned char*)codes[column])[first_row + position] = bin;
      else ((unsigned short*)codes[column])[first_row + position] = bin;
    }
  }
}

KERNEL fill_tiles(Fit fit) {
  FOR_EACH_IN_GRID(row, fit.n_training) {
    for (i64 word = 0; word < fit.n_tiles * (TILE / 8); ++word) {
      u64 codes = 0;
      for (int k = 0; k < 8; ++k) {
        i64 feature = fit.tile_features[8 * word + k];
        if (feature >= 0) codes |= (u64)fit.features[feature].codes[row] << (8 * k);
      }
      ((u64*)fit.tiles)[(word / (TILE / 8) * fit.n_training + row) * (TILE / 8) + word % (TILE / 8)] = codes;
    }
  }
}
