// A team's visit to one node: it splits it if it can, and works out what it would hold as a leaf.
#include "measure.cuh"
#include "partition.cuh"
#include "planes.cuh"
#include "search.cuh"
#include "steps.cuh"

DEVICE double impurity_fall(const Task& task, const Sample& sample, double total_weight, double gain) {
  const Scale& scale = sample.scale;
  gain = gain / (total_weight * scale.weight_scale * task.n_outputs) / scale.target_scale;
  if (task.criterion == SQUARED_CRITERION) return gain / scale.target_scale;
  if (sample.has_entropy()) return gain * BITS_PER_NAT;
  return task.criterion == GINI_CRITERION && scale.layout == PACKED ? 2 * gain : gain;
}

// Lists the rows that have any weight. Returns how many there are, and the sum of their weights if it is whole.
SHARED_DEVICE Running plant(Team team, const Task& task, Span span) {
  FOR_TEAM(i, span.n) span.rows[i] = i;
  meet(team);
  if (!span.tree->weight) return {span.n, span.n};
  i64 weight = 0;
  bool is_whole = span.tree->is_whole;
  int n_active = divide(team, task, span, 0, [&](int i) { return span.weight(i); }, [&](double own) {
    weight += is_whole ? (i64)own : 0;
    return own > 0;
  });
  return {n_active, sum_of(team, weight)};
}

// Fills in what the node holds as a leaf. It comes with its weight, if that is whole.
DEVICE void settle(Team team, const Task& task, const Span& span, bool is_pure, Branch& node) {
  double y = span.target(task, 0, 0);
  node.label = !is_pure || task.n_outputs > 1 ? -1 : task.class_start ? (int)y : 0;
  node.number = task.class_start ? y == task.n_values - 1 : y, node.step = y;
  if (node.label < 0 || !span.tree->is_whole || task.monotonic || task.prunes_out_of_bag) {
    double *measured = measure(team, task, span), *values = from_pool<double>(team, task, task.n_values + 1);
    double last = measured[task.n_values + 1], bounded = clip(last, node.lower, node.upper);
    if (bounded != last) {
      meet(neighbours_in(team));
      if (!neighbours_in(team).rank) measured[2] = 1 - bounded, measured[task.n_values + 1] = bounded;
      meet(neighbours_in(team));
      node.label = -1;
    }
    FOR_TEAM(i, values ? task.n_values + 1 : 0) values[i] = measured[1 + i];
    node.weight = measured[0], node.values = values;
    if (node.label < 0) node.number = bounded;
    if (node.label < 0 && task.class_start && task.is_walked) node.step = likeliest_class(task, measured + 2);
    if (node.label < 0 && task.n_points) write_points(team, task, span, node);
  }
  if (!task.class_start && task.is_walked) node.step = step_of(team, task, span, node.number, node.weight);
}

// Divides the rows by a choice, gives the node its threshold and flags, and writes its children.
DEVICE void split(Team team, const Task& task, const Sample& sample, const Choice& choice, int number, int wave, Branch& node) {
  const RankedColumn feature = task.features[choice.column];
  node.column = choice.column << COLUMN_SHIFT | choice.missing_left * MISSING_LEFT | (feature.keys ? 0 : CATEGORICAL);
  node.cut = choice.cut, node.set = choice.set, node.threshold = choice.threshold;
  int below = 0, above = feature.n_values, n_words = sample.scale.layout <= ENTROPY_RUNS ? 1 : 1 + task.n_values;
  i64 left_weight = 0, weight = sample.total;
  auto load = [&](int i) { return Tagged{feature.ranks[sample.rows[i]], task.words[sample.start + i]}; };
  int n_left = divide(team, task, sample, node.depth + 1 == task.max_depth ? 0 : n_words, load, [&](Tagged row) {
    if (row.tag <= node.cut) below = most(below, row.tag);
    else above = least(above, row.tag);
    bool is_left = goes_left(node, feature.n_values, row.tag);
    left_weight += is_left ? sample.units_of(row.word) : 0;
    return is_left;
  });
  left_weight = sum_of(team, left_weight);
  if (feature.keys && !choice.cuts.n_missing) {
    node.column = choice.column << COLUMN_SHIFT | (2 * left_weight > weight) * MISSING_LEFT;
  }
  if (feature.keys && task.search != RANDOM_SEARCH) {
    double low = value_at(feature, largest_of(team, below)), high = value_at(feature, smallest_of(team, above));
    double middle = 0.5 * low + 0.5 * high;
    node.threshold = high != high ? infinity() : low <= middle && middle < high ? middle : low;
  }
  if (feature.keys && (task.is_walked || task.prunes_out_of_bag)) node.cut = cut_at(feature, node.threshold);
  int direction = choice.cuts.direction, ends[3] = {node.start, node.start + n_left, node.stop};
  double middle = 0.0;
  for (int side = 0; direction && side < 2; ++side) {
    middle += 0.5 * measure(team, task, span_of(task, node.tree, ends[side], ends[side + 1]))[task.n_values + 1];
  }
  node.left = claim(team, &task.tally->n_nodes, 2), node.is_split = !task.is_best_first;
  for (int side = 0; side < 2 && !team.rank; ++side) {
    Branch child = {node.tree, ends[side], ends[side + 1], node.depth + 1, number, 0, 4 * wave + 2 * (node.turn & 1) + side};
    child.key = draw(node.key, side), child.weight = side ? weight - left_weight : left_weight;
    child.lower = node.lower, child.upper = node.upper, child.scale = node.scale;
    if (direction) ((direction > 0) == side ? child.lower : child.upper) = clip(middle, node.lower, node.upper);
    nodes_of(task)[node.left + side] = child;
  }
}

// The team's first thread writes the node back, and returns its left child or 0.
DEVICE int visit(Team team, const Task& task, int number, int wave) {
  Branch node = nodes_of(task)[number];
  bool is_root = node.parent < 0;
  if (is_root) {
    Running planted = plant(team, task, span_of(task, node.tree, node.start, node.stop));
    node.stop = node.start + planted.through, node.weight = planted.total;
  }
  Sample sample = {span_of(task, node.tree, node.start, node.stop), is_root ? Scale{} : *node.scale, node.lower, node.upper};
  double spread = target_spread(team, task, sample, sample.scale.finest);
  bool is_last = task.is_best_first && wave + 1 >= task.max_leaves;
  Choice choice;
  bool is_large_enough = (task.counts_repeats ? node.weight : sample.n) >= task.min_split_rows;
  if (spread && !is_last && is_large_enough && node.depth < task.max_depth) {
    if (prepare(team, task, sample, is_root, spread)) {
      Scale* scale = from_pool<Scale>(team, task, 1);
      if (scale && !team.rank) *scale = sample.scale;
      node.scale = scale;
    }
    double total_weight = is_root ? sample.total / sample.scale.weight_scale : sample.tree->total_weight;
    if (is_root && !team.rank) task.trees[node.tree].total_weight = total_weight;
    double fewest_units = sample.scale.count_bits ? 1 : task.min_leaf_rows;
    sample.min_weight = most(task.min_leaf_share * total_weight * sample.scale.weight_scale, fewest_units);
    if (node.scale && sample.total >= 2 * sample.min_weight) choice = find_split(team, task, sample, node.key);
    if (choice.gain >= 0) node.gain = impurity_fall(task, sample, total_weight, choice.uncharged_gain);
  }
  bool is_found = choice.gain >= 0 && (task.features[choice.column].keys || choice.set);
  bool splits = is_found && !(node.gain < task.min_gain * GAIN_SLACK);
  bool may_be_undone = task.is_best_first || task.ccp_alpha || task.prunes_out_of_bag;
  if (!splits || may_be_undone || task.keeps_inner) settle(team, task, sample, !spread, node);
  if (splits) split(team, task, sample, choice, number, wave, node);
  meet(team);
  if (!team.rank) nodes_of(task)[number] = node;
  return team.rank ? 0 : node.left;
}
