#include "mcmc/on_gpu/tick_kernels.h"

#include <algorithm>
#include <sstream>

#include "graph/message.h"
#include "mcmc/on_gpu/course.h"
#include "mcmc/on_gpu/decisions.h"

namespace steppe::mcmc {
namespace {

using graph::message;

// By estimate, one group passes over this many coordinates in the time of a launch.
constexpr std::int64_t kShortChain = 2048;

// Projects a vector onto the metric's directions. A chain's groups divide the directions, and
// several lanes share each one. OPERAND is the vector's element i.
constexpr const char* kProject = R"({
  const I own = rank > part && (IS_DUE) ? (rank - part + parts - 1) / parts : 0;
  int lanes = THREADS;
  while (lanes > 4 && lanes * own > THREADS) lanes /= 2;
  for (I first = 0; first < own; first += THREADS / lanes) {
    const I j = part + (first + thread / lanes) * parts;
    double total = 0;
    if (j < rank) {
      for (I i = thread % lanes; i < n; i += lanes) total += directions[j * n + i] * (OPERAND);
    }
    terms[thread] = total;
    BARRIER;  // until every lane has its share of a direction
    if (j < rank && thread % lanes == 0) {
      for (int lane = 1; lane < lanes; ++lane) total += terms[thread + lane];
      along[j] = total * gains[j];
    }
    BARRIER;  // until the shares have been added
  }
}
)";

// Applies the step's closing kick, and computes the sums that the decisions need. See `join` in
// cpu/simd/sampling.h.
constexpr const char* kMeasure = R"({
  const I joins = c->joins, end = c->doing > kLost && leg->transition != kWalking ? n : 0;
  const double kick = c->closing_kick;
  const bool arrives = c->doing == kArriving;
  for (I level = -1; level < joins; ++level) {
    double s0 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0, s5 = 0;
    if (level < 0) {
      EACH(i, end) {
        double f = scale[i] * GRADIENT(i);
        for (I j = 0; j < rank; ++j) f += along[j] * directions[j * n + i];
        const double p = (arrives ? 0 : VECTOR(kMomentum)[i]) + kick * f;
        VECTOR(kForce)[i] = f;
        VECTOR(kMomentum)[i] = p;
        s0 += p * p;
      }
    } else {
      GLOBAL const double* const later_first = level > 0 ? OF(level - 1, kFirst) : VECTOR(kMomentum);
      GLOBAL const double* const later_sum = level > 0 ? OF(joins, kSum) : VECTOR(kMomentum);
      EACH(i, end) {
        const double a_first = OF(level, kFirst)[i], a_last = OF(level, kLast)[i];
        const double b_first = later_first[i], b_last = VECTOR(kMomentum)[i];
        const double a_sum = OF(level, kSum)[i], b_sum = later_sum[i];
        const double both = a_sum + b_sum - 0.5 * (a_first + b_last);
        const double a_and_one = a_sum + 0.5 * (b_first - a_first);
        const double one_and_b = b_sum + 0.5 * (a_last - b_last);
        s0 += both * a_first;
        s1 += both * b_last;
        s2 += a_and_one * a_first;
        s3 += a_and_one * b_first;
        s4 += one_and_b * a_last;
        s5 += one_and_b * b_last;
        OF(joins, kSum)[i] = a_sum + b_sum;
      }
    }
    terms[thread] = s0;
    terms[ROW + thread] = s1;
    terms[2 * ROW + thread] = s2;
    terms[3 * ROW + thread] = s3;
    terms[4 * ROW + thread] = s4;
    terms[5 * ROW + thread] = s5;
    BARRIER;  // until every thread has its terms
    if (thread < 8 * kChecks) {
      double total = 0;
      for (int i = thread % 8; i < THREADS; i += 8) total += terms[thread / 8 * ROW + i];
      eighths[thread] = total;
    }
    BARRIER;  // until the eighths are added up
    if (thread < kChecks) {
      double total = 0;
      for (int i = 0; i < 8; ++i) total += eighths[8 * thread + i];
      sums[(part * depths + level + 1) * kChecks + thread] = total;
    }
  }
}
)";

constexpr const char* kAddParts = R"(
for (I i = thread; i < (c->joins + 1) * kChecks; i += THREADS) {
  double total = 0;
  for (I other = 0; other < parts; ++other) total += sums[other * depths * kChecks + i];
  sums[i] = total;
}
)";

// Runs the decisions, and draws a momentum with the same numbers as Random::fill_normal. Each
// thread takes a run of darts, and counts the earlier threads' hits to learn where its numbers go.
// The last thread continues until there are enough.
constexpr const char* kDecide = R"({
  if (thread == 0) decide(leg, c, levels, ((GLOBAL const double*)AT(b1))[seat], sums, log, stride);
  BARRIER;  // until the orders are given
  const bool wants_noise = c->wants_noise;
  const I pairs = wants_noise ? (n + 1) / 2 : 0, each = (pairs * 4 / 3 + THREADS) / THREADS;
  u64 stream = stream_after(c->stream, 2 * each * thread);
  I done = 0;
  for (I k = 0; k < each && wants_noise; ++k) done += dart_after(stream_after(stream, 2 * k)).square < 1;
  hits[thread] = (int)done;
  BARRIER;  // until all hits are counted
  done = 0;
  for (int other = wants_noise ? thread : 0; other > 0; --other) done += hits[other - 1];
  double squares = 0;
  for (I k = 0; done < pairs && (k < each || thread == THREADS - 1); ++k) {
    const Dart dart = dart_after(stream);
    stream = stream_after(stream, 2);
    if (dart.square >= 1) continue;
    const double factor = polar_factor(dart);
    const double x = dart.x * factor, y = 2 * done + 1 < n ? dart.y * factor : 0;
    OF(0, kFirst)[2 * done] = x;
    if (2 * done + 1 < n) OF(0, kFirst)[2 * done + 1] = y;
    squares += x * x + y * y;
    if (++done == pairs) c->stream = stream;
  }
  terms[thread] = squares;
  BARRIER;  // until all noise is drawn
  if (thread == 0 && wants_noise) {
    for (int other = 1; other < THREADS; ++other) squares += terms[other];
    launch(leg, c, levels, squares);
  }
}
)";

// Carries out the decisions' orders, up to the kick. Under a diagonal metric it also drifts.
constexpr const char* kMove = R"({
  const I move = c->move, choice = c->choice, level = c->level, row = c->row, anchor = c->anchor;
  const double kick = c->kick, drift = c->drift;
  const bool logs_gradient = leg->logs_gradient, has_force = leg->transition != kWalking;
  EACH(i, move == kStay ? 0 : n) {
    double x = position[i], p = VECTOR(kMomentum)[i], f = has_force ? VECTOR(kForce)[i] : 0;
    const double to_move = scale[i];
    if (level != kNone) {
      const double chosen = choice == kFront ? x : OF(choice, kChoice)[i];
      const double force = choice == kFront ? f : OF(choice, kChoiceForce)[i];
      const double slope = !logs_gradient ? 0 : choice == kFront ? GRADIENT(i) : OF(choice, kChoiceGradient)[i];
      const double first = move == kLaunch ? OF(0, kFirst)[i] : level > 0 ? OF(level - 1, kFirst)[i] : p;
      if (move == kTurn) {
        const double back_x = VECTOR(kBackPosition)[i], back_f = VECTOR(kBackForce)[i];
        VECTOR(kBackPosition)[i] = x;
        VECTOR(kBackForce)[i] = f;
        x = back_x;
        f = back_f;
      } else if (move != kOnward) {
        VECTOR(kBackPosition)[i] = x = chosen;
        VECTOR(kBackForce)[i] = f = force;
      }
      OF(level, kFirst)[i] = move == kTurn ? p : first;
      if (move != kOnward) p = first;
      OF(level, kLast)[i] = p;
      if (level == 0) OF(0, kSum)[i] = p;
      OF(level, kChoice)[i] = chosen;
      OF(level, kChoiceForce)[i] = force;
      if (logs_gradient) OF(level, kChoiceGradient)[i] = slope;
      if (row != kNone) {
        GLOBAL double* const entry = log + row * stride + sizeof(Statistics) / sizeof(double);
        entry[i] = chosen;
        if (logs_gradient) entry[n + i] = slope;
      }
    }
    if (anchor == kAnchorHere) {
      VECTOR(kAnchorPosition)[i] = x;
      VECTOR(kAnchorMomentum)[i] = p;
      VECTOR(kAnchorForce)[i] = f;
    } else if (anchor == kFromAnchor) {
      x = VECTOR(kAnchorPosition)[i];
      p = VECTOR(kAnchorMomentum)[i];
      f = VECTOR(kAnchorForce)[i];
    }
    VECTOR(kMomentum)[i] = p += kick * f;
    position[i] = move == kHalt || rank > 0 ? x : x + drift * to_move * p;
  }
}
)";

constexpr const char* kDrift = R"({
  const double drift = c->drift;
  EACH(i, rank > 0 && DRIFTS ? n : 0) {
    double velocity = VECTOR(kMomentum)[i];
    for (I j = 0; j < rank; ++j) velocity += along[j] * directions[j * n + i];
    position[i] += drift * velocity * scale[i];
  }
}
)";

constexpr const char* kMacros = R"(
#define EACH(i, end) for (I i = part * THREADS + thread; i < (end); i += parts * THREADS)
#define VECTOR(which) (vectors + (which) * n)
#define OF(level, which) VECTOR(kFrontVectors + (level) * kLevelVectors + (which))
#define DRIFTS (c->move != kStay && c->move != kHalt)
#define ROW (THREADS + 8)
#define GRADIENT(i) (isfinite(gradient[i]) ? gradient[i] : 0)
)";

// The buffers are those of TickBuffer.
constexpr const char* kLocate = R"(
  GLOBAL const Leg* const leg = (GLOBAL const Leg*)AT(b3);
  GLOBAL Course* const c = (GLOBAL Course*)AT(b4) + seat;
  const int thread = THREAD;
  const I rank = c->rank, stride = seats * leg->row_length;
  GLOBAL double* const position = (GLOBAL double*)AT(b0) + seat * n;
  GLOBAL const double* const gradient = (GLOBAL const double*)AT(b2) + seat * n;
  GLOBAL double* const scale = (GLOBAL double*)AT(b5) + c->metric;
  GLOBAL const double* const gains = scale + n;
  GLOBAL double* const along = scale + n + rank;
  GLOBAL const double* const directions = along + rank;
  GLOBAL double* const vectors = (GLOBAL double*)AT(b6) + seat * (kFrontVectors + depths * kLevelVectors) * n;
  GLOBAL Level* const levels = (GLOBAL Level*)AT(b7) + seat * depths;
  GLOBAL double* const sums = (GLOBAL double*)AT(b8) + seat * parts * depths * kChecks;
  GLOBAL double* const log = (GLOBAL double*)AT(b9) + seat * leg->row_length;
)";

// Converts text from rules.h and its like into the kernels' language.
std::string for_kernels(const std::string& text) {
  std::istringstream words(text);
  std::string result;
  for (std::string word, name; words >> word; result += word.ends_with(';') ? "\n" : " ") {
    if (word == "struct" && words >> name)
      word = message("typedef struct ", name, " ", name, "; struct ", name);
    result += word == "inline" ? "FUNCTION" : word;
  }
  return result;
}

std::string projection(const char* is_due, const char* operand) {
  return message("#define IS_DUE ", is_due, "\n#define OPERAND ", operand, "\n", kProject,
                 "#undef IS_DUE\n#undef OPERAND\n");
}

TickKernel kernel_of(int threads, std::int64_t chains, std::int64_t parts, bool is_for_directions,
                     const std::vector<std::string>& phases) {
  // An include guard lets the kernels of one module share these definitions.
  static const std::string definitions = message(
      "#ifndef EACH", kMacros,
      for_kernels(message(rules::kRandomText, " ", rules::kTransitionText, " ", rules::kHalvingText,
                          " ", rules::kTuningText, " ", rules::kCourseText)),
      kDecisionsText, "#endif\n");
  std::string source =
      message(definitions, "#define I i64\n#define THREADS ", threads, "\nKERNEL NAME(");
  for (int i = 0; i < kTickBuffers; ++i) source += message("BUFFER(b", i, "), ");
  source += "const I n, const I seats, const I parts, const I depths) {\n";
  std::int64_t bytes = 0;
  const auto share = [&](const char* type, const char* name, int count, int size) {
    source += message("  SHARED(", type, ", ", name, ", ", count, ", ", bytes, ");\n");
    bytes += count * size;
  };
  share("double", "terms", rules::kChecks * (threads + 8), sizeof(double));
  share("double", "eighths", rules::kChecks * 8, sizeof(double));
  share("int", "hits", threads, sizeof(int));
  source += parts > 1 ? "  const I seat = (int)GROUP / (int)parts, part = GROUP - seat * parts;"
                      : "  const I seat = GROUP, part = 0;";
  source += kLocate;
  for (const std::string& phase : phases)
    source += (&phase == &phases[0] ? "" : "BARRIER;  // until the phase before is done\n") + phase;
  return {source + "}\n#undef THREADS\n#undef I\n",
          {chains * parts, threads, bytes},
          is_for_directions};
}

}  // namespace

// A long chain is split only while the GPU has room for more groups.
std::int64_t parts_of_a_chain(std::int64_t size, std::int64_t chains, const gpu::Traits& traits) {
  // Estimates: two coordinates for each thread, and the groups that a multiprocessor holds.
  constexpr std::int64_t kShortestPart = 512, kGroupsOnEach = 8, kMostParts = 128;
  const std::int64_t room = kGroupsOnEach * traits.multiprocessors / chains;
  return size <= kShortChain
             ? 1
             : std::clamp<std::int64_t>(std::min(size / kShortestPart, room), 1, kMostParts);
}

// A single kernel saves launches, but takes about 200 registers by ptxas's count, so a
// multiprocessor holds only 256 of its threads. It is used when that is enough threads, or when
// there is little to read.
std::vector<TickKernel> tick_kernels(std::int64_t size, std::int64_t chains,
                                     const gpu::Traits& traits) {
  constexpr int kFew = 64, kMany = gpu::kGroupThreads;
  const std::string project_force =
      projection("c->doing > kLost && leg->transition != kWalking", "scale[i] * GRADIENT(i)");
  const std::string project_momentum = projection("DRIFTS", "VECTOR(kMomentum)[i]");
  if (size <= kFew || (size <= kShortChain && chains <= traits.multiprocessors)) {
    return {kernel_of(size <= kFew ? kFew : kMany, chains, 1, false,
                      {project_force, kMeasure, kDecide, kMove, project_momentum, kDrift})};
  }
  const std::int64_t parts = parts_of_a_chain(size, chains, traits);
  return {kernel_of(kMany, chains, parts, true, {project_force}),
          kernel_of(kMany, chains, parts, false, {kMeasure}),
          kernel_of(size <= kShortChain ? kFew : kMany, chains, 1, false, {kAddParts, kDecide}),
          kernel_of(kMany, chains, parts, false, {kMove}),
          kernel_of(kMany, chains, parts, true, {project_momentum}),
          kernel_of(kMany, chains, parts, true, {kDrift})};
}

}  // namespace steppe::mcmc
