// Reads any dense table as float64.
#include "arithmetic.cuh"

// Kernels are compiled to flush float32's subnormal numbers to zero, so those are widened by hand.
DEVICE double widen(unsigned bits) {
  if (bits & 0x7f800000) return __uint_as_float(bits);
  return (bits >> 31 ? -1.0 : 1.0) * (bits & 0x7fffff) * power_of_two(-149);
}

DEVICE i64 row_at(const DeviceTable& table, i64 position) { return table.index ? table.index[position] : position; }

DEVICE double read_value(const DeviceTable& table, i64 row, i64 column) {
  const i64* fields = table.columns + 4 * column;
  const char* address = (const char*)fields[0] + row * fields[1];
  double x;
  switch (fields[2]) {
    case FLOAT64: x = *(const double*)address; break;
    case FLOAT32: x = widen(*(const unsigned*)address); break;
    case INT64: x = *(const i64*)address; break;
    case INT32: x = *(const int*)address; break;
    case INT16: x = *(const short*)address; break;
    case INT8: x = *(const signed char*)address; break;
    case UINT64: x = *(const u64*)address; break;
    case UINT32: x = *(const unsigned*)address; break;
    case UINT16: x = *(const unsigned short*)address; break;
    default: x = *(const unsigned char*)address;
  }
  const double* lookup = (const double*)fields[3];
  return !lookup ? x : x >= 0 ? lookup[(i64)x] : float_from_bits(SIZE_BITS);
}
