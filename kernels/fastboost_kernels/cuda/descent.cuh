// A thread takes a row down several trees at once.
//
// The row waits in shared memory as float32. Rounding keeps order, so that decides every numeric split except
// where the value and the threshold round to the same number; only then are the float64s read.
#include "reading.cuh"

#define TREES_IN_FLIGHT 4
#define FOR_EACH_IN_FLIGHT(k) _Pragma("unroll") for (int k = 0; k < TREES_IN_FLIGHT; ++k)

struct alignas(8) Step {
  float threshold;  // NaN if it cannot decide, as in a categorical split; infinite in a leaf
  unsigned packed;  // the distance to the left child, above the used column; 0 in a leaf
};

DEVICE int column_in(const Descent& descent, Step step) { return step.packed & ((1u << (int)descent.column_bits) - 1); }

DEVICE bool decides(Step step, float x) { return x < step.threshold || x > step.threshold; }

// Moves `nodes` to leaves. `next(k, column, x)` is the child of nodes[k] wherever float32 cannot tell.
template <class Next>
DEVICE void descend(const Descent& descent, const float* cache, unsigned (&nodes)[TREES_IN_FLIGHT], Next next) {
  const Step* steps = (const Step*)descent.steps;
  const int column_bits = descent.column_bits, stride = blockDim.x;
  Step taken[TREES_IN_FLIGHT];
  unsigned moving;
  FOR_EACH_IN_FLIGHT(k) taken[k] = steps[nodes[k]];
  do {
    float xs[TREES_IN_FLIGHT];
    unsigned children[TREES_IN_FLIGHT];
    bool is_clear = true;
    FOR_EACH_IN_FLIGHT(k) {
      xs[k] = cache[column_in(descent, taken[k]) * stride];
      is_clear &= decides(taken[k], xs[k]);
      children[k] = nodes[k] + (taken[k].packed >> column_bits) + (xs[k] > taken[k].threshold);
    }
    if (!is_clear) {
      FOR_EACH_IN_FLIGHT(k) {
        if (taken[k].packed && !decides(taken[k], xs[k])) children[k] = next(k, column_in(descent, taken[k]), xs[k]);
      }
    }
    FOR_EACH_IN_FLIGHT(k) nodes[k] = children[k];
    moving = 0;
    FOR_EACH_IN_FLIGHT(k) if (taken[k].packed) taken[k] = steps[nodes[k]];
    FOR_EACH_IN_FLIGHT(k) moving |= taken[k].packed;
  } while (moving);
}

template <class Visit> DEVICE void visit_rows(const Descent& descent, const DeviceTable& table, float* cache, Visit visit) {
  const int stride = blockDim.x;
  FOR_EACH_IN_GRID(place, descent.n_rows) {
    for (int column = 0; column < descent.n_used; ++column) {
      cache[column * stride] = (float)read_value(table, descent.first_row + place, column);
    }
    visit(place, descent.first_row + place, cache);
  }
}

// Calls `visit(place in the batch, row, cache)`. Each branch is compiled for its own kind of memory.
template <class Visit> DEVICE void for_each_row(const Descent& descent, const DeviceTable& table, Visit visit) {
  if (descent.spill) visit_rows(descent, table, descent.spill + blockIdx.x * descent.n_used * blockDim.x + threadIdx.x, visit);
  else visit_rows(descent, table, (float*)shared_memory() + threadIdx.x, visit);
}
