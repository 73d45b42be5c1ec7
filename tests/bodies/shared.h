// Two ops include this, and nothing in it is inline.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

std::vector<int64_t> make_squares(volatile int count) {
  std::vector<int64_t> squares(count);
  for (size_t i = 0; i < squares.size(); ++i) squares[i] = static_cast<int64_t>(i * i);
  return squares;
}

// The compiler vectorises its initialiser, which a CPU without that instruction set must never run.
const std::vector<int64_t> kSquares = make_squares(1000);

// Calls `work(is_worker)` on the calling thread and on another. Fails if no other joins in.
template <class Work>
void on_two_threads(Work work) {
  const auto caller = std::this_thread::get_id();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::atomic<int> arrived{0};
  parallel_for(2, [&](int64_t, int64_t) {
    for (++arrived; arrived < 2; std::this_thread::yield()) {
      OPGEN_CHECK(std::chrono::steady_clock::now() < deadline, "no second thread came");
    }
    work(std::this_thread::get_id() != caller);
  });
}
