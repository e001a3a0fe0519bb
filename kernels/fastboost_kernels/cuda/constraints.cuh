// A warp marks the features that a node may split on. The twin of cpu/constraints.py.
#include "tree.cuh"

#define FIRST_FEATURE_DRAW 2

DEVICE bool branch_is_within(const Fit& fit, const Node* node, const unsigned char* members) {
  for (; node->depth; node = fit.nodes + node->parent) {
    if (!members[fit.splits[node->parent].feature]) return false;
  }
  return true;
}

DEVICE void allow_interactions(const Fit& fit, const Rules& rules, const Node& node, unsigned char* allowed) {
  for (int feature = lane(); feature < rules.n_features; feature += 32) allowed[feature] = 0;
  for (i64 group = 0; group < rules.n_groups; ++group) {
    const unsigned char* members = rules.groups + group * rules.n_features;
    if (!branch_is_within(fit, &node, members)) continue;
    for (int feature = lane(); feature < rules.n_features; feature += 32) allowed[feature] |= members[feature];
  }
  if (rules.groups) return;
  __syncwarp();
  int n_used = 0;
  for (const Node* below = &node; lane() == 0 && rules.max_interacting && below->depth;
       below = fit.nodes + below->parent) {
    n_used += 1 - allowed[fit.splits[below->parent].feature];
    allowed[fit.splits[below->parent].feature] = 1;
  }
  __syncwarp();
  if (__shfl_sync(ALL_LANES, n_used, 0) >= rules.max_interacting && rules.max_interacting) return;
  for (int feature = lane(); feature < rules.n_features; feature += 32) allowed[feature] = 1;
}

// Selection sampling: the lanes draw together, then go through their draws in order.
DEVICE void draw_features(const Rules& rules, const Node& node, unsigned char* allowed) {
  i64 n_own = 0;
  for (int feature = lane(); feature < rules.n_features; feature += 32) n_own += allowed[feature];
  double n_left = over_warp<Sum>(n_own), n_wanted = ceil(rules.max_features * n_left);
  for (int first = 0; first < rules.n_features; first += 32) {
    int feature = first + lane();
    double chance = uniform(node.key, FIRST_FEATURE_DRAW + feature);
    unsigned waiting = __ballot_sync(ALL_LANES, feature < rules.n_features && allowed[feature]);
    for (; waiting; waiting &= waiting - 1) {
      int next = __ffs(waiting) - 1;
      bool is_drawn = __shfl_sync(ALL_LANES, chance, next) * n_left < n_wanted;
      if (lane() == next) allowed[feature] = is_drawn;
      n_left -= 1, n_wanted -= is_drawn;
    }
  }
}

DEVICE void allow_features(const Fit& fit, const Rules& rules, int n_searches) {
  for (int search = grid_warp(); fit.allowed && search < n_searches; search += grid_warps()) {
    const Node& node = fit.nodes[fit.searches[search].node];
    allow_interactions(fit, rules, node, fit.allowed + search * fit.n_features);
    if (rules.max_features < 1) draw_features(rules, node, fit.allowed + search * fit.n_features);
  }
}
