// One block decides what the next wave expands.
//
// Best-first growth would take a wave for each split. So a wave also expands the nodes that are likely to
// follow, while one thread replays strict best-first order over what is known and marks the splits to keep.
#include "histogram.cuh"
#include "partition.cuh"

#define MOST_RIVALS 1024

DEVICE bool goes_before(const Queued& a, const Queued& b) {
  return a.gain > b.gain || (a.gain == b.gain && a.birth < b.birth);
}

DEVICE void enqueue(Queued* queue, int place, Queued item) {
  for (; place && goes_before(item, queue[(place - 1) >> 1]); place = (place - 1) >> 1) {
    queue[place] = queue[(place - 1) >> 1];
  }
  queue[place] = item;
}

DEVICE i64 dequeue(Queued* queue, int n_left) {
  i64 best = queue[0].node;
  Queued last = queue[n_left];
  int place = 0;
  while (2 * place + 1 < n_left) {
    int child = 2 * place + 1 + goes_before(queue[2 * place + 2], queue[2 * place + 1]);
    if (!goes_before(queue[child], last)) break;
    queue[place] = queue[child], place = child;
  }
  queue[place] = last;
  return best;
}

// Keeps splits until the tree is complete, or until the children of the newest are not known. Returns which.
DEVICE bool replay(const Fit& fit, const Rules& rules) {
  Progress& progress = *fit.progress;
  int n_kept = progress.n_kept, n_queued = progress.n_queued, newest = progress.newest;
  bool is_stalled = false;
  while (!is_stalled) {
    int first = n_kept ? fit.nodes[newest].left : 0;
    for (int side = 0; side < (n_kept ? 2 : 1); ++side) {
      if (fit.nodes[first + side].left) {
        enqueue(fit.queue, n_queued++, {fit.splits[first + side].gain, 2 * n_kept + side, first + side});
      }
    }
    if (!n_queued) break;
    newest = dequeue(fit.queue, --n_queued);
    fit.nodes[newest].is_kept = 1, fit.priorities[newest] = 0.0;
    if (++n_kept == rules.max_leaves - 1) break;
    is_stalled = fit.nodes[newest].state == PENDING;
  }
  progress.n_kept = n_kept, progress.n_queued = n_queued, progress.newest = newest;
  return is_stalled;
}

DEVICE void build(const Fit& fit, i64 number, i64 slot) {
  fit.nodes[number].slot = slot;
  append(fit.builds, &fit.progress->builds, number, fit.nodes[number].n_rows + FLUSH_COST);
}

DEVICE void search(const Fit& fit, const Rules& rules, i64 number, i64 slot_to_subtract) {
  if (can_split(fit, rules, fit.nodes[number])) {
    fit.searches[add_atomically(&fit.progress->searches, 1)] = {number, slot_to_subtract};
  }
}

// The larger child takes over its parent's slot, unless that one has not lasted.
DEVICE void expand(const Fit& fit, const Rules& rules, i64 number, i64 ticket) {
  Node& node = fit.nodes[number];
  node.state = SETTLED;
  append(fit.partitions, &fit.progress->partitions, number, (node.n_rows + CHUNK_ROWS - 1) / CHUNK_ROWS);
  bool right_is_smaller = 2 * fit.splits[number].left_rows > node.n_rows;
  i64 smaller = node.left + right_is_smaller, larger = node.left + !right_is_smaller;
  i64 slot = 1 + fit.progress->n_expanded + ticket, passing_slots = fit.n_lasting_slots + 2 * ticket;
  if (slot >= fit.n_lasting_slots) slot = passing_slots;
  build(fit, smaller, slot);
  search(fit, rules, smaller, NO_SLOT);
  if (node.slot < fit.n_lasting_slots) fit.nodes[larger].slot = node.slot;
  else build(fit, larger, passing_slots + 1);
  search(fit, rules, larger, node.slot < fit.n_lasting_slots ? slot : NO_SLOT);
}

// A guess, from a sample in a large tree: whether few enough splits would be kept before this one.
DEVICE bool is_likely_kept(const Fit& fit, const Rules& rules, i64 number) {
  int n_nodes = fit.progress->n_nodes, step = n_nodes / MOST_RIVALS | 1, n_ahead = 0;
  double priority = fit.priorities[number];
  for (int rival = 0; rival < n_nodes; rival += step) n_ahead += fit.priorities[rival] > priority;
  return n_ahead * step + 1 < (rules.max_leaves - 1 - fit.progress->n_kept) * fit.eagerness;
}

DEVICE void plan_wave(const Fit& fit, const Rules& rules) {
  Progress& progress = *fit.progress;
  if (threadIdx.x == 0) {
    progress.n_expanded += least(progress.n_tickets, progress.allowance);
    progress.n_tickets = progress.partitions = progress.builds = progress.searches = 0;
    progress.allowance = fit.wave_size;
    if (fit.is_capped) {
      bool is_stalled = replay(fit, rules);
      // What is left after the sure ones.
      i64 spare = fit.max_expansions - progress.n_expanded - (rules.max_leaves - progress.n_kept);
      progress.allowance = is_stalled ? least(fit.wave_size, 1 + most(spare, 0LL)) : 0;
      progress.n_tickets = is_stalled;
    }
  }
  __syncthreads();
  for (i64 number = threadIdx.x; progress.allowance && number < progress.n_nodes; number += THREADS) {
    if (fit.nodes[number].state != PENDING) continue;
    bool is_sure = fit.is_capped && number == progress.newest;
    if (fit.is_capped && !is_sure && !is_likely_kept(fit, rules, number)) continue;
    i64 ticket = is_sure ? 0 : add_atomically(&progress.n_tickets, 1);
    if (ticket < progress.allowance) expand(fit, rules, number, ticket);
  }
}
