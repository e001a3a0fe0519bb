// Runs CUDA C on the host, a fibre for each thread. It finds errors of logic and missing barriers, but
// says nothing of finer races, the memory model or speed.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

struct Barrier {
  unsigned n_arrived = 0, generation = 0;
};

struct Warp {
  Barrier barrier;
  unsigned long long values[2][32];
};

struct Block {
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<char> shared;
};

struct Fibre {
  jmp_buf resume;
  unsigned block_number, thread, generation;
  Block* block;
  Barrier* barrier = nullptr;
  bool has_started = false, is_done = false;
};

constexpr size_t STACK_BYTES = (1 << 16) + 320;  // not a power of two, or all would share a set of the cache
static std::minstd_rand chance;
static Fibre* current;
static jmp_buf scheduler;
static std::function<void()> body;

__attribute__((noinline)) static void yield() {
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

static void wait(Barrier& barrier, unsigned n_threads) {
  current->barrier = &barrier, current->generation = barrier.generation;
  if (++barrier.n_arrived == n_threads) barrier.n_arrived = 0, ++barrier.generation;
  yield();
}

// All lanes' values. Two buffers alternate, so one wait is enough.
template <class T> static const unsigned long long* exchange(T value) {
  Warp& warp = current->block->warps[threadIdx.x / 32];
  unsigned long long* values = warp.values[warp.barrier.generation & 1];
  values[threadIdx.x % 32] = value;
  wait(warp.barrier, 32);
  return values;
}

static void start_fibre() {
  body();
  current->is_done = true;
  _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume(Fibre& fibre, char* stack) {
  current = &fibre, threadIdx.x = fibre.thread, blockIdx.x = fibre.block_number, fibre.barrier = nullptr;
  if (_setjmp(scheduler)) return;
  if (std::exchange(fibre.has_started, true)) _longjmp(fibre.resume, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack, context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, start_fibre, 0);
  setcontext(&context);
}

// Returns false if threads wait for others that will never come.
static bool run_blocks(unsigned first, unsigned n_blocks, size_t shared_bytes) {
  static std::unique_ptr<char[]> stacks(new char[4096 * STACK_BYTES]);
  std::vector<Block> blocks(n_blocks, {{}, std::vector<Warp>((blockDim.x + 31) / 32), std::vector<char>(shared_bytes, 0x5b)});
  std::vector<Fibre> fibres(n_blocks * blockDim.x);
  for (unsigned i = 0; i < fibres.size(); ++i) {
    fibres[i].block_number = first + i / blockDim.x, fibres[i].thread = i % blockDim.x, fibres[i].block = &blocks[i / blockDim.x];
  }
  // Warps take turns in a shuffled order, and each runs as far as it can: code must not lean on one order.
  std::vector<size_t> warps;
  for (size_t i = 0; i < fibres.size(); ++i) {
    if (fibres[i].thread % 32 == 0) warps.push_back(i);
  }
  for (size_t n_done = 0; n_done < fibres.size();) {
    bool has_moved = false;
    std::shuffle(warps.begin(), warps.end(), chance);
    for (size_t warp : warps) {
      for (bool goes_on = true; std::exchange(goes_on, false);) {
        for (unsigned turn = 0, flip = chance() % 32; turn < 32; ++turn) {
          size_t i = warp + (turn ^ flip);
          if (fibres[warp].thread + (turn ^ flip) >= blockDim.x) continue;
          Fibre& fibre = fibres[i];
          if (fibre.is_done || (fibre.barrier && fibre.barrier->generation == fibre.generation)) continue;
          resume(fibre, &stacks[i * STACK_BYTES]);
          has_moved = true, n_done += fibre.is_done, goes_on = goes_on || fibre.barrier;  // not if it only sleeps
        }
      }
    }
    if (!has_moved) return false;
  }
  return true;
}

template <class... Parameters, size_t... I> void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
  kernel(*(Parameters*)arguments[I]...);
}

// `sizes` are those of the arguments, and end with 0. Returns 0, or 1 if they do not fit, or 2 for a deadlock.
template <class... Parameters>
int launch(void (*kernel)(Parameters...), int n_blocks, int n_threads, int shared_bytes, bool together, void** arguments, const int* sizes) {
  for (size_t size : {sizeof(Parameters)..., size_t(0)}) {
    if (size != (size_t)*sizes++) return 1;
  }
  gridDim.x = n_blocks, blockDim.x = n_threads;
  body = [=] { call(kernel, arguments, std::index_sequence_for<Parameters...>()); };
  for (int first = 0, step = together ? n_blocks : 1; first < n_blocks; first += step) {
    if (!run_blocks(first, step, shared_bytes)) return 2;
  }
  return 0;
}

template <class To, class From> To same_bits(From value) {
  To result = 0;
  memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

}  // namespace emulator

inline char* shared_memory() { return emulator::current->block->shared.data(); }
inline void __syncthreads() { emulator::wait(emulator::current->block->barrier, blockDim.x); }
inline void __syncwarp() { emulator::exchange(0); }
inline void __threadfence() {}
inline void __nanosleep(unsigned) { emulator::yield(); }

template <class T> T __shfl_sync(unsigned, T value, int lane) {
  return emulator::same_bits<T>(emulator::exchange(emulator::same_bits<unsigned long long>(value))[lane]);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip) { return __shfl_sync(mask, value, (threadIdx.x % 32) ^ flip); }
template <class T> T __shfl_up_sync(unsigned mask, T value, int step) {
  int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < step ? lane : lane - step);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned long long* votes = emulator::exchange(vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

template <class T> T atomicAdd(T* total, T value) { return std::exchange(*total, *total + value); }
template <class T> T atomicMax(T* total, T value) { return std::exchange(*total, value > *total ? value : *total); }
template <class T> T atomicMin(T* total, T value) { return std::exchange(*total, value < *total ? value : *total); }
template <class T> T atomicOr(T* total, T value) { return std::exchange(*total, *total | value); }
template <class T> T atomicExch(T* total, T value) { return std::exchange(*total, value); }
template <class T> T atomicCAS(T* total, T old, T value) { return std::exchange(*total, *total == old ? value : *total); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(unsigned long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline unsigned __float_as_uint(float x) { return emulator::same_bits<unsigned>(x); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline long long __double_as_longlong(double x) { return emulator::same_bits<long long>(x); }
inline double __longlong_as_double(long long bits) { return emulator::same_bits<double>(bits); }
inline float __uint_as_float(unsigned bits) { return emulator::same_bits<float>(bits); }

#include "emulated_mma.h"
