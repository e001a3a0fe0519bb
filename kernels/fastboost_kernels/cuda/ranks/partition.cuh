// Moves the rows that go left to the front of their node, keeping each side's order.
#include "tree.cuh"

// `note(i)` says whether a row goes left. Returns how many do. Each warp takes a stretch of the rows.
template <class Note> DEVICE int divide(Team team, const Task& task, const Span& span, int n_words, Note note) {
  int stretch = (span.n + team.size - 1) / team.size * 32, start = (team.rank >> 5) * stretch, stop = least(start + stretch, span.n);
  int *places = task.places + span.start, n_own = 0;
  for (int i = start + lane(); i < stop; i += 32) n_own += places[i] = note(i);
  Running counts = running_sum(team, n_own);
  int left = __shfl_sync(ALL_LANES, counts.through - n_own, 0), n_left = counts.total;
  for (int first = start; first < stop; first += 32) {
    int i = first + lane();
    unsigned lefts = __ballot_sync(ALL_LANES, i < stop && places[i]);
    int before = left + __popc(lefts & ((1u << lane()) - 1));
    if (i < stop) places[i] = places[i] ? before : n_left + i - before;
    left += __popc(lefts);
  }
  i64* spare = room_for_keys(team, task, span.start, span.n);
  for (int word = -1; word < n_words; ++word) {  // the rows, and then their words
    i64* words = task.words + most(word, 0) * task.n_positions + span.start;
    meet(team);
    FOR_TEAM(i, span.n) spare[places[i]] = word < 0 ? span.rows[i] : words[i];
    meet(team);
    FOR_TEAM(i, span.n) {
      if (word < 0) span.rows[i] = spare[i];
      else words[i] = spare[i];
    }
  }
  meet(team);
  return n_left;
}
