// Reads a packed tree's sets of levels. packed.py gives their format.
#include "threads.cuh"

DEVICE bool holds_level(const int* members, int level) {
  int size = members[0], at = 1;
  if (size >= 0) return level >> 5 < size && members[1 + (level >> 5)] >> (level & 31) & 1;
  for (size = -size; size > 1; size -= size >> 1) at += members[at + (size >> 1)] <= level ? size >> 1 : 0;
  return members[at] == level;
}
