// Runs a kernel on the CPU, a block at a time, with a fibre for each of the block's threads.
//
// A thread runs for as long as it can, and those that a barrier or a shuffle lets go run before all others, upwards or
// downwards by chance. So one warp gets as far ahead as the kernel allows, and a missing barrier gives a wrong value.
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdlib>
#include <mutex>
#include <new>
#include <random>
#include <string>
#include <vector>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" {
thread_local unsigned char opgen_shared_memory[] = nullptr;
}

namespace emulator {
namespace {

constexpr size_t kStackBytes = 1 << 20, kMostSharedBytes = 48 << 10;
constexpr unsigned kMostThreads = 1024;
// As a float, it is NaN.
constexpr int kUnwritten = 0xff;

enum class State { ready, in_block, in_warp, ended };

struct Thread {
  void* place[5];
  char* stack = nullptr;
  bool has_begun = false;
  State state;
  dim3 index;
  unsigned mask;
  int source;
  uint64_t given, taken;
};

// What the tests ask of the emulator's past.
struct Log {
  int64_t launches, waits;
  cudaStream_t stream;
  int64_t device;
} history;

std::mutex one_launch_at_a_time;
Thread threads[kMostThreads];
int count, current, waiting, votes, barrier_line;
std::vector<int> ready;
void* scheduler[5];
const std::function<void()>* kernel;
std::string fault;
std::minstd_rand chance;
thread_local std::string last_error;
thread_local bool has_error;
thread_local int current_device;

// These cost a few instructions, where swapcontext makes a system call.
[[noreturn]] __attribute__((noinline)) void jump_to(void** place) { __builtin_longjmp(place, 1); }

__attribute__((noinline)) void switch_from(void** own, void** other) {
  if (!__builtin_setjmp(own)) jump_to(other);
}

void pause(State state) {
  threads[current].state = state;
  switch_from(threads[current].place, scheduler);
}

void serve_forever() {
  for (;;) {
    (*kernel)();
    pause(State::ended);
  }
}

__attribute__((noinline)) void begin(Thread& thread) {
  if (!thread.stack) {
    void* const memory = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) std::abort();
    thread.stack = static_cast<char*>(memory);
    mprotect(thread.stack, 4096, PROT_NONE);
  }
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack, 0, kStackBytes};
  makecontext(&context, serve_forever, 0);
  thread.has_begun = true;
  setcontext(&context);
}

__attribute__((noinline)) void resume(Thread& thread) {
  threadIdx = thread.index;
  if (__builtin_setjmp(scheduler)) return;
  thread.has_begun ? jump_to(thread.place) : begin(thread);
}

template <class IsChosen>
void let_go(int first, int length, const IsChosen& is_chosen) {
  const bool is_upwards = chance() >> 8 & 1;
  for (int step = 0; step < length; ++step) {
    const int each = first + (is_upwards ? length - 1 - step : step);
    if (is_chosen(each)) threads[each].state = State::ready, ready.push_back(each);
  }
}

// If every lane that this thread waits for has come or has ended.
void try_to_meet(int number) {
  const int first = number / warpSize * warpSize, lanes = std::min(warpSize, count - first);
  const unsigned mask = threads[number].mask;
  unsigned present = 0, ballot = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    const Thread& other = threads[first + lane];
    if (!(mask >> lane & 1) || other.state == State::ended) continue;
    if (other.state != State::in_warp || other.mask != mask) return;
    present |= 1u << lane;
    ballot |= unsigned{other.given != 0} << lane;
  }
  const auto is_present = [&](int each) { return present >> (each - first) & 1; };
  for (int each = first; each < first + lanes; ++each) {
    if (!is_present(each)) continue;
    const int source = threads[each].source;
    // On a device, the value of a lane that takes no part is undefined.
    threads[each].taken = source < 0 ? ballot : is_present(first + source) ? threads[first + source].given : UINT64_MAX;
  }
  let_go(first, lanes, is_present);
}

void run_block() {
  waiting = votes = 0;
  let_go(0, count, [](int) { return true; });
  for (int ended = 0; ended < count && fault.empty();) {
    for (int each = 0; each < count && ready.empty(); ++each) {
      if (threads[each].state == State::in_warp) try_to_meet(each);
    }
    if (ready.empty()) {
      fault = waiting ? "not all the threads of a block reach the barrier at line " + std::to_string(barrier_line)
                      : "the lanes of a warp wait for each other with different masks";
      break;
    }
    current = ready.back();
    ready.pop_back();
    resume(threads[current]);
    const State state = threads[current].state;
    ended += state == State::ended;
    if (state == State::in_warp) try_to_meet(current);
    if (state == State::in_block && waiting == count) {
      for (int each = 0; each < count; ++each) threads[each].taken = votes;
      waiting = votes = 0;
      let_go(0, count, [](int) { return true; });
    }
  }
}

void run_grid(size_t shared_bytes) {
  for (int each = 0; each < count; ++each) {
    threads[each].index = {each % blockDim.x, each / blockDim.x % blockDim.y, each / blockDim.x / blockDim.y};
  }
  constexpr std::align_val_t kAlignment{16};
  void* const shared = ::operator new(shared_bytes, kAlignment);
  opgen_emulated_shared_memory = static_cast<unsigned char (*)[]>(shared);
  const uint64_t blocks = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  const bool is_upwards = chance() >> 8 & 1;
  for (uint64_t step = 0; step < blocks && fault.empty(); ++step) {
    const uint64_t block = is_upwards ? step : blocks - 1 - step;
    blockIdx = dim3(block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y);
    memset(shared, kUnwritten, shared_bytes);
    run_block();
  }
  ::operator delete(shared, kAlignment);
}

}  // namespace

int own_lane() { return current % warpSize; }

int meet_in_block(bool vote, int line) {
  if (waiting++ && line != barrier_line) {
    fault = "the threads of a block wait at different barriers, at lines " + std::to_string(barrier_line) + " and " +
            std::to_string(line);
  }
  barrier_line = line, votes += vote;
  pause(State::in_block);
  return static_cast<int>(threads[current].taken);
}

uint64_t meet_in_warp(unsigned mask, uint64_t value, int source) {
  if (!(mask >> own_lane() & 1)) fault = "a thread is not in the mask of its own shuffle";
  Thread& own = threads[current];
  own.mask = mask, own.given = value, own.source = source;
  pause(State::in_warp);
  return own.taken;
}

cudaError_t launch(dim3 blocks, dim3 size, size_t shared_bytes, cudaStream_t stream, const std::function<void()>& run) {
  const std::lock_guard lock(one_launch_at_a_time);
  ++history.launches, history.stream = stream, history.device = current_device;
  const uint64_t in_block = uint64_t{size.x} * size.y * size.z;
  const bool has_blocks = blocks.x && blocks.x <= INT32_MAX && blocks.y - 1 < 65535 && blocks.z - 1 < 65535;
  fault.clear();
  if (!has_blocks || in_block - 1 >= kMostThreads || shared_bytes > kMostSharedBytes) {
    fault = "a device would refuse the launch's blocks, threads or shared memory";
  } else {
    gridDim = blocks, blockDim = size, count = static_cast<int>(in_block), kernel = &run;
    run_grid(shared_bytes);
  }
  if (fault.empty()) return cudaSuccess;
  // Some are still within the kernel.
  for (Thread& each : threads) each.has_begun = false;
  ready.clear();
  last_error = "in the emulator, " + fault, has_error = true;
  return cudaErrorLaunchFailure;
}

}  // namespace emulator

cudaError_t cudaGetLastError() {
  return std::exchange(emulator::has_error, false) ? cudaErrorLaunchFailure : cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t) { return emulator::last_error.c_str(); }

cudaError_t cudaStreamSynchronize(cudaStream_t) {
  const std::lock_guard lock(emulator::one_launch_at_a_time);
  ++emulator::history.waits;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned) {
  *memory = ::operator new(bytes);
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = emulator::current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  emulator::current_device = device;
  return cudaSuccess;
}

extern "C" __attribute__((visibility("default"))) const void* opgen_emulator_log() { return &emulator::history; }
