// What follows the growth of a tree: refitted leaves, new scores, and its nodes written out for the host.
#include "tree.cuh"

// A node, in one load.
struct alignas(16) Hop {
  const unsigned char* codes;
  int left;  // 0 in a leaf; negative if the split is categorical or its codes are wide
  unsigned short last_left, missing_left_bin;  // the bin of NaN, if that goes left; else one that never occurs
};

KERNEL list_hops(Fit fit, Hop* hops) {
  FOR_EACH_IN_GRID(number, fit.progress->n_nodes) {
    const Node& node = fit.nodes[number];
    Hop hop = {};
    if (node.is_kept) {
      const Split& split = fit.splits[number];
      const Feature& feature = fit.features[split.feature];
      hop = {feature.codes, (int)(feature.is_categorical || feature.is_wide ? -node.left : node.left),
             (unsigned short)split.bin, (unsigned short)(split.missing_left ? feature.n_bins : 256)};
    }
    hops[number] = hop;
  }
}

DEVICE int leaf_of(const Fit& fit, const Rules& rules, const Hop* hops, i64 row) {
  int number = 0;
  for (Hop hop = hops[0]; hop.left; hop = hops[number]) {
    if (hop.left > 0) {
      int code = hop.codes[row];
      number = hop.left + (code > hop.last_left && code != hop.missing_left_bin);
    } else {
      number = router_of(fit, rules, number)
                   .goes_right(code_of(fit.features[fit.splits[number].feature], row)) - hop.left;
    }
  }
  return number;
}

KERNEL find_leaves(Fit fit, Rules rules, const Hop* hops, int* leaves) {
  FOR_EACH_IN_GRID(row, fit.n_training) leaves[row] = leaf_of(fit, rules, hops, row);
}

// One thread. Inner nodes get their leaves' mean, and monotonic splits hold. Children follow their parents.
KERNEL set_leaves(Fit fit, Rules rules, const double* refitted) {
  for (i64 number = fit.progress->n_nodes - 1; number >= 0; --number) {
    Node& node = fit.nodes[number];
    const Node &left = fit.nodes[node.left], &right = fit.nodes[node.left + node.is_kept];
    node.value = node.is_kept ? (left.value * left.n_rows + right.value * right.n_rows) / node.n_rows
                              : rules.learning_rate * refitted[number];
  }
  for (i64 number = 0; rules.monotonic && number < fit.progress->n_nodes; ++number) {
    Node& node = fit.nodes[number];
    node.value = clip(node.value, node.lower, node.upper);  // its sibling may have narrowed its bounds
    if (!node.is_kept) continue;
    for (int side = 0; side < 2; ++side) {
      Node& child = fit.nodes[node.left + side];
      child.lower = node.lower, child.upper = node.upper, child.value = clip(child.value, node.lower, node.upper);
    }
    separate_children(fit, rules, number);
  }
}

KERNEL add_tree(Fit fit, Rules rules, const Hop* hops, i64 output) {
  FOR_EACH_IN_GRID(row, fit.n_rows) {
    fit.scores[output * fit.n_rows + row] += fit.nodes[leaf_of(fit, rules, hops, row)].value;
  }
}

// One block. The host drops the nodes below splits that were not kept. Clears the way for the next tree.
KERNEL write_tree(Fit fit, Rules rules, Output out) {
  Progress& progress = *fit.progress;
  double gain_unit = progress.hessian_scale / progress.gradient_scale / progress.gradient_scale;
  FOR_EACH_IN_GRID(number, progress.n_nodes) {
    const Node& node = fit.nodes[number];
    GrownNode grown = {};
    grown.column = LEAF, grown.value = node.value, grown.cover = node.n_rows;
    if (node.is_kept) {
      const Split& split = fit.splits[number];
      const Feature& feature = fit.features[split.feature];
      grown.column = feature.column, grown.bin = split.bin, grown.missing_left = split.missing_left;
      grown.left = node.left, grown.gain = split.gain * gain_unit;
      if (feature.is_categorical) {
        grown.n_words = (feature.n_bins + 63) >> 6;
        grown.first_word = add_atomically(out.counters + 1, grown.n_words);
        for (int word = 0; word < grown.n_words; ++word) {
          out.words[grown.first_word + word] = words_of(fit, rules, number)[word];
        }
      }
    }
    out.nodes[out.counters[0] + number] = grown;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    out.counters[0] += out.tree_sizes[out.counters[2]++] = progress.n_nodes;
    out.counters[3] += !is_finite(progress);
    progress = {};
  }
}
