// The PTX instructions of the filter. Without them, as under emulation, the includer supplies these functions.
#include "rows.cuh"

#if __CUDA_ARCH__ == 750
#define STAGES 2  // it has 64 KiB of shared memory, and no asynchronous copies
#else
#define STAGES MOST_STAGES
#endif

#ifdef __CUDACC__

// A warp adds the product of a 16 x 16 and a 16 x 8 float16 matrix to a 16 x 8 one. With g = lane / 4 and t = lane % 4:
// a0 and a2 are of row g, a1 and a3 of row g + 8, and b0 and b1 of column g; a0, a1 and b0 hold terms 2t and 2t + 1, and
// the others those 8 later. c0 and c1 are columns 2t and 2t + 1 of row g, and c2 and c3 those of row g + 8.
DEVICE void multiply_add(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                         unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#else
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};\n"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#endif
}

DEVICE float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// From global to shared memory. The piece has arrived once its group has been awaited.
DEVICE void start_copy(Piece* to, const Piece* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
#else
  *to = *from;
#endif
}

DEVICE void end_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the latest N.
template <int N> DEVICE void await_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(N) : "memory");
#endif
}

#endif
