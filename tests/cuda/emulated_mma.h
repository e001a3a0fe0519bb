// The functions of cuda/neighbors/instructions.cuh, as NVIDIA's PTX manual describes their instructions.
#include <deque>

inline float from_half(unsigned short bits) {
  int exponent = bits >> 10 & 31, mantissa = bits & 1023;
  float size = exponent == 31 ? NAN : (exponent ? (1024 + mantissa) * float(1 << (exponent - 1)) : mantissa) * 0x1p-24f;
  return bits >> 15 ? -size : size;
}

// Every addition rounds down, which is the way that would lose a neighbour.
inline void multiply_add(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                         unsigned b0, unsigned b1) {
  static struct { float a[16][16], b[16][8]; } operands[32][2];  // they alternate, so one wait is enough
  emulator::Barrier& barrier = emulator::current->block->warps[threadIdx.x / 32].barrier;
  auto& [a, b] = operands[threadIdx.x / 32][barrier.generation & 1];
  int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  unsigned a_words[] = {a0, a1, a2, a3}, b_words[] = {b0, b1};
  for (int i = 0; i < 8; ++i) a[group + (i & 2) * 4][2 * member + (i & 1) + (i & 4) * 2] = from_half(a_words[i / 2] >> i % 2 * 16);
  for (int i = 0; i < 4; ++i) b[2 * member + (i & 1) + (i & 2) * 4][group] = from_half(b_words[i / 2] >> i % 2 * 16);
  emulator::wait(barrier, 32);
  float* sums[] = {&c0, &c1, &c2, &c3};
  for (int term = 0; term < 16; ++term) {
    for (int i = 0; i < 4; ++i) {
      double exact = *sums[i] + double(a[group + (i & 2) * 4][term]) * b[term][2 * member + (i & 1)];
      long long bits = __double_as_longlong(exact), dropped = (1 << 29) - 1;
      *sums[i] = __longlong_as_double((bits + (bits >> 63 & dropped)) & ~dropped);
    }
  }
}

// A copy spoils its destination at once, and arrives as late as it may.
namespace emulator {
using Group = std::vector<std::pair<void*, const void*>>;
static Group open_groups[1024];
static std::deque<Group> ended_groups[1024];
}  // namespace emulator

inline void start_copy(void* to, const void* from) {
  if (((size_t)to | (size_t)from) % 16) abort();
  memset(to, 0xff, 16);
  emulator::open_groups[threadIdx.x].emplace_back(to, from);
}

inline void end_group() { emulator::ended_groups[threadIdx.x].push_back(std::exchange(emulator::open_groups[threadIdx.x], {})); }

template <int N> void await_groups() {
  for (auto& groups = emulator::ended_groups[threadIdx.x]; groups.size() > N; groups.pop_front()) {
    for (auto [to, from] : groups.front()) memcpy(to, from, 16);
  }
}
