// How threads number themselves, pool values and wait for each other.

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define ALL_LANES 0xffffffffu
#define FOR_EACH_IN_GRID(i, n) for (i64 i = grid_thread(); i < (n); i += grid_size())

#ifdef __CUDACC__
DEVICE char* shared_memory() {
  extern __shared__ __align__(16) char bytes[];
  return bytes;
}
#endif

DEVICE int lane() { return threadIdx.x & 31; }
DEVICE i64 grid_thread() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE i64 grid_size() { return (i64)gridDim.x * blockDim.x; }
// Neighbours lie in different blocks, so that a few items of work spread over many processors.
DEVICE int grid_warp() { return (threadIdx.x >> 5) * gridDim.x + blockIdx.x; }
DEVICE int grid_warps() { return (blockDim.x >> 5) * gridDim.x; }

template <class T> DEVICE T least(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T most(T a, T b) { return b > a ? b : a; }

// Returns the value before the addition.
DEVICE i64 add_atomically(i64* total, i64 value) { return atomicAdd((u64*)total, (u64)value); }

struct Sum {
  static DEVICE i64 of(i64 a, i64 b) { return a + b; }
  static DEVICE void into(i64* total, i64 value) { add_atomically(total, value); }
};

struct Largest {
  static DEVICE i64 of(i64 a, i64 b) { return most(a, b); }
  static DEVICE void into(i64* total, i64 value) { atomicMax(total, value); }
};

template <class Pool> DEVICE i64 over_warp(i64 value) {
  for (int step = 16; step; step >>= 1) value = Pool::of(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// The sum over this lane and those before it.
template <class T> DEVICE T sum_through_lane(T value) {
  for (int step = 1; step < 32; step <<= 1) {
    T earlier = __shfl_up_sync(ALL_LANES, value, step);
    if (lane() >= step) value += earlier;
  }
  return value;
}

// Pools all threads' values, which for `Largest` are not negative, with one atomic a block.
template <class Pool> DEVICE void over_grid(i64* total, i64 value) {
  i64* by_warp = (i64*)shared_memory();
  value = over_warp<Pool>(value);
  if (lane() == 0) by_warp[threadIdx.x >> 5] = value;
  __syncthreads();
  if (threadIdx.x < 32) {
    value = over_warp<Pool>(threadIdx.x < blockDim.x >> 5 ? by_warp[threadIdx.x] : 0);
    if (lane() == 0) Pool::into(total, value);
  }
  __syncthreads();
}

// Waits for every block of a cooperative launch, and makes their writes visible.
DEVICE void meet_grid(i64* arrived) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    unsigned* count = (unsigned*)arrived;
    unsigned goal = (atomicAdd(count, 1u) / gridDim.x + 1) * gridDim.x;
    while (*(volatile unsigned*)count < goal) __nanosleep(0);
    __threadfence();
  }
  __syncthreads();
}
