// Queued work. A stream runs only when something waits for it, or at random early, so that a
// missing wait shows in either direction.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace emulator {
using Work = std::function<void()>;
}

struct CUgraph_st {
  std::vector<emulator::Work> work;
};

struct CUstream_st {
  std::deque<emulator::Work> queued;
  std::uint64_t done = 0;
  CUgraph capture = nullptr;
};

// A place in a stream.
struct CUevent_st {
  CUstream stream = nullptr;
  std::uint64_t count = 0;
};

namespace emulator {

// Held during every call.
std::unique_lock<std::recursive_mutex> take_turn();
void set_context(CUcontext context);

// Success, or why a call is refused: the thread has no context, or a kernel has faulted. As on a
// GPU, a kernel's fault is sticky.
CUresult status();
// The same, for a call that cannot be part of a graph.
CUresult status_outside_capture();
// Keeps the explanation for cuGetErrorString.
CUresult refuse(CUresult error, const std::string& why);
const std::string& explanation(CUresult error);
void fail_from_now_on(const std::string& why);
// Drops the queued work and the error, as a new context would have neither.
void start_afresh();

CUstream new_stream();
// Adds the work to the stream, or to the graph that the stream is capturing.
CUresult queue_on(CUstream stream, Work work);
CUevent_st end_of(CUstream stream);
void run_until(const CUevent_st& event);
void run_everything();

CUresult begin_capture(CUstream stream);
CUresult end_capture(CUstream stream, CUgraph* graph);

}  // namespace emulator
