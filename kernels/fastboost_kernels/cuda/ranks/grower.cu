// Grows a batch of trees in one cooperative launch, in waves of nodes. Random draws follow a node's path, so the
// order of growth leaves no trace.
#include "splitting.cuh"

DEVICE int* queue_of(const Task& task, int wave) { return task.queues + (wave & 1) * task.queue_size; }

DEVICE void enqueue(const Task& task, int wave, int number) {
  Wave& next = task.waves[wave % 3];
  int n_rows = rows_of(task, number);
  if (n_rows > SMALL_ROWS) add_atomically(&next.n_rows, n_rows);
  i64 place = n_rows > SMALL_ROWS ? add_atomically(&next.n_large, 1) : task.queue_size - 1 - add_atomically(&next.n_small, 1);
  queue_of(task, wave)[place] = number;
}

DEVICE bool goes_first(const Task& task, int one, int other) {
  const Branch &a = nodes_of(task)[one], &b = nodes_of(task)[other];
  return a.gain > b.gain || (a.gain == b.gain && a.turn < b.turn);
}

// Best-first growth, by one thread for a tree: the leaves that were just tried join the heap of splits on
// trial, and the best of these is kept. The heap's last place names the first of those leaves.
DEVICE void keep_best_split(const Task& task, int tree, int wave) {
  int *heap = task.heaps + tree * (task.max_leaves + 1), &tried = heap[task.max_leaves];
  i64& n_waiting = task.trees[tree].n_waiting;
  int first = wave ? tried : tree;
  if (first < 0) return;
  for (int number = first; number < first + (wave ? 2 : 1); ++number) {
    if (!nodes_of(task)[number].left) continue;
    int place = n_waiting++;
    for (; place && goes_first(task, number, heap[(place - 1) / 2]); place = (place - 1) / 2) heap[place] = heap[(place - 1) / 2];
    heap[place] = number;
  }
  tried = -1;
  if (!n_waiting || wave + 1 >= task.max_leaves) return;
  Branch& kept = nodes_of(task)[heap[0]];
  kept.is_split = true, tried = kept.left;
  for (int side = 0; side < 2; ++side) enqueue(task, wave + 1, kept.left + side);
  int number = heap[--n_waiting], place = 0;
  for (int child = 1; child < n_waiting; place = child, child = 2 * child + 1) {
    child += child + 1 < n_waiting && goes_first(task, heap[child + 1], heap[child]);
    if (goes_first(task, number, heap[child])) break;
    heap[place] = heap[child];
  }
  heap[place] = number;
}

// Gives each node that is worth several blocks its share of them, and strikes it from the queue.
DEVICE void seat_teams(const Task& task, Wave& now, int* queue) {
  i64 block_rows = most((now.n_rows + gridDim.x - 1) / gridDim.x, task.fewest_block_rows);
  FOR_EACH_IN_GRID(i, now.n_large) {
    int n_blocks = rows_of(task, queue[i]) / block_rows;
    if (n_blocks < 2) continue;
    int first = add_atomically(&now.n_seated, n_blocks);
    for (int* seat = task.seats + 3 * first; seat < task.seats + 3 * (first + n_blocks); seat += 3) {
      seat[0] = queue[i], seat[1] = first, seat[2] = n_blocks;
    }
    queue[i] = -1;
  }
}

// A block visits its team's node, then large nodes alone; then each of its warps visits small ones.
DEVICE void work_wave(const Task& task, Team grid, Wave& now, int wave) {
  const int *queue = queue_of(task, wave), *seat = task.seats + 3 * blockIdx.x;
  bool is_seated = blockIdx.x < now.n_seated;
  Team team = is_seated ? part_of(grid, seat[1], seat[2]) : block_team();
  for (;; is_seated = false, team = neighbours_in(team)) {
    int number = is_seated ? seat[0] : -1;
    while (number < 0) {
      i64 taken = claim(team, team.n_blocks ? &now.n_large_taken : &now.n_small_taken, 1);
      i64 place = team.n_blocks ? taken : task.queue_size - 1 - taken;
      if (taken < (team.n_blocks ? now.n_large : now.n_small)) number = queue[place];
      else if (team.n_blocks) team = warp_team();
      else return;
    }
    int left = visit(team, task, number, wave);
    for (int side = 0; side < 2 && left && !task.is_best_first; ++side) enqueue(task, wave + 1, left + side);
  }
}

// The counters start at zero.
KERNEL __launch_bounds__(TEAM_THREADS) grow(const __grid_constant__ Task task) {
  Team grid = grid_team(task.desks);
  FOR_EACH_IN_GRID(tree, task.n_trees) {
    Branch root = {(int)tree, (int)(tree * task.n_rows), (int)((tree + 1) * task.n_rows), 0, -1};
    root.key = draw(task.trees[tree].seed, task.trees[tree].root_draw), root.lower = -infinity(), root.upper = infinity();
    nodes_of(task)[tree] = root, task.trees[tree].n_waiting = 0, task.tally->n_nodes = task.n_trees;
    enqueue(task, 0, tree);
  }
  for (int wave = 0;; ++wave) {
    meet(grid);
    Wave& now = task.waves[wave % 3];
    if (!now.n_large && !now.n_small) return;
    if (!grid.rank) task.waves[(wave + 2) % 3] = {};
    seat_teams(task, now, queue_of(task, wave));
    meet(grid);
    work_wave(task, grid, now, wave);
    if (!task.is_best_first) continue;
    meet(grid);
    FOR_EACH_IN_GRID(tree, task.n_trees) keep_best_split(task, tree, wave);
  }
}
