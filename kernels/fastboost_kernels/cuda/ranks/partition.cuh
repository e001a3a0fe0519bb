// Moves the rows that go left to the front of their node, keeping each side's order.
#include "tree.cuh"

// `is_left(load(i))` is asked once for each row. Returns how many go left. Each warp takes a stretch of the rows.
template <class Load, class IsLeft>
DEVICE int divide(Team team, const Task& task, const Span& span, int n_words, Load load, IsLeft is_left) {
  int stretch = (span.n + team.size - 1) / team.size * 32, start = (team.rank >> 5) * stretch, n = least(stretch, span.n - start);
  int *places = task.places + span.start, n_own = 0;
  stream(warp_team(), n, [&](int i) { return load(start + i); }, [&](int i, auto row) {
    n_own += places[start + i] = is_left(row);
  });
  Running counts = running_sum(team, n_own);
  int left = __shfl_sync(ALL_LANES, counts.through - n_own, 0), n_left = counts.total;
  if (n_left == span.n) return n_left;
  stream(warp_team(), (n + 31) & ~31, [&](int i) { return i < n ? places[start + i] : 0; }, [&](int i, int goes_left) {
    unsigned lefts = __ballot_sync(ALL_LANES, goes_left);
    int before = left + __popc(lefts & ((1u << lane()) - 1));
    if (i < n) places[start + i] = goes_left ? before : n_left + start + i - before;
    left += __popc(lefts);
  });
  i64* spare = room_for_keys(team, task, span.start, span.n);
  for (int word = -1; word < n_words; ++word) {  // the rows, and then their words
    i64* words = task.words + most(word, 0) * task.n_positions + span.start;
    auto placed = [&](int i) { return Tagged{places[i], word < 0 ? span.rows[i] : words[i]}; };
    meet(team);
    stream(team, span.n, placed, [&](int, Tagged item) { spare[item.tag] = item.word; });
    meet(team);
    stream(team, span.n, [&](int i) { return spare[i]; }, [&](int i, i64 item) {
      if (word < 0) span.rows[i] = item;
      else words[i] = item;
    });
  }
  meet(team);
  return n_left;
}
