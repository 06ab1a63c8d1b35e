#include "streams.h"

#include <cstdio>
#include <map>
#include <utility>

#include "settings.h"

namespace emulator {
namespace {

thread_local CUcontext current = nullptr;
thread_local bool is_capturing = false;
bool has_failed = false;
// Calls may still come while the process ends, so nothing here is destroyed.
std::vector<CUstream>& streams = *new std::vector<CUstream>;
std::map<CUresult, std::string>& explanations = *new std::map<CUresult, std::string>;

}  // namespace

std::unique_lock<std::recursive_mutex> take_turn() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

void set_context(CUcontext context) { current = context; }

CUresult status() {
  if (current == nullptr) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the thread has no context");
  return has_failed ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult status_outside_capture() {
  if (!is_capturing) return status();
  return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call cannot be part of a graph");
}

CUresult refuse(CUresult error, const std::string& why) {
  explanations[error] = why;
  return error;
}

const std::string& explanation(CUresult error) {
  return explanations.try_emplace(error, "a misuse").first->second;
}

void fail_from_now_on(const std::string& why) {
  has_failed = true;
  refuse(CUDA_ERROR_LAUNCH_FAILED, why);
  std::fprintf(stderr, "The emulated card has failed in %s\n", why.c_str());
}

void start_afresh() {
  has_failed = true;
  run_everything();
  has_failed = false;
}

CUstream new_stream() { return streams.emplace_back(new CUstream_st); }

CUresult queue_on(CUstream stream, Work work) {
  if (stream == nullptr)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "the default stream is not emulated");
  if (const CUresult error = status()) return error;
  if (stream->capture != nullptr) {
    stream->capture->work.push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  stream->queued.push_back(std::move(work));
  // A stream with little queued, such as that of uploads, is more likely to run early.
  if (chance() % (2 + 4 * (stream->queued.size() - 1) * stream->queued.size()) == 0)
    run_until(end_of(stream));
  return CUDA_SUCCESS;
}

CUevent_st end_of(CUstream stream) { return {stream, stream->done + stream->queued.size()}; }

void run_until(const CUevent_st& event) {
  while (event.stream != nullptr && event.stream->done < event.count) {
    const Work work = std::move(event.stream->queued.front());
    event.stream->queued.pop_front();
    ++event.stream->done;
    if (!has_failed) work();
  }
}

void run_everything() {
  for (CUstream stream : streams) run_until(end_of(stream));
}

CUresult begin_capture(CUstream stream) {
  if (const CUresult error = status_outside_capture()) return error;
  stream->capture = new CUgraph_st;
  is_capturing = true;
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream stream, CUgraph* graph) {
  if (!std::exchange(is_capturing, false)) return CUDA_ERROR_ILLEGAL_STATE;
  *graph = std::exchange(stream->capture, nullptr);
  return CUDA_SUCCESS;
}

}  // namespace emulator
