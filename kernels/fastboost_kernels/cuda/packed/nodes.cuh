// Reads packed trees. The twin of cpu/packed/nodes.py. Nodes are numbered through the whole forest.
#include "../descent.cuh"
#include "../sets.cuh"

struct alignas(16) PackedNode {
  double number;
  int column, link;
};

DEVICE PackedNode node_at(const Trees& trees, i64 node) { return ((const PackedNode*)trees.nodes)[node]; }

DEVICE const double* vector_of(const Trees& trees, i64 tree, i64 link) {
  return trees.details + (trees.detail_start[tree] + link) * (trees.n_values + 1) + 1;
}

DEVICE bool is_member(const int* members, double x) { return x >= 0 && x < 2147483648.0 && holds_level(members, (int)x); }

DEVICE i64 child_of(const Trees& trees, i64 tree, PackedNode split, double x) {
  bool goes_left = x <= split.number;
  if (x != x) goes_left = split.column & MISSING_LEFT;
  else if (split.column & CATEGORICAL) goes_left = is_member(trees.sets + trees.set_start[tree] + (i64)split.number, x);
  return trees.tree_start[tree] + split.link + !goes_left;
}
