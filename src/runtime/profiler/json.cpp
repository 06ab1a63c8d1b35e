// The stored form of a profile. Fields may be added; any other change needs a new version.
#include <charconv>
#include <cmath>
#include <functional>

#include "runtime/profiler/report.h"
#include "runtime/profiler/wording.h"

namespace steppe::runtime::profiler {
namespace {

constexpr int kProfileVersion = 1;

// The text of one JSON value.
struct Json {
  Json() : text("null") {}
  Json(bool value) : text(value ? "true" : "false") {}
  Json(int value) : text(std::to_string(value)) {}
  Json(std::int64_t value) : text(std::to_string(value)) {}
  Json(double value) {
    char digits[32];
    text.assign(digits, std::to_chars(digits, std::end(digits), std::isfinite(value) ? value : 0,
                                      std::chars_format::general, 10)
                            .ptr);
  }
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(std::string_view value) : text(1, '"') {
    for (const char c : value) {
      if (c == '"' || c == '\\') text += '\\';
      if (static_cast<unsigned char>(c) >= 0x20) {
        text += c;
      } else {
        text += {'\\', 'u', '0', '0', c < 16 ? '0' : '1', "0123456789abcdef"[c % 16]};
      }
    }
    text += '"';
  }

  std::string text;
};

using Fields = std::vector<std::pair<std::string_view, Json>>;

Json enclosed(char open, const std::string& inner, char close) {
  Json json;
  json.text = open + inner + close;
  return json;
}

Json object(const Fields& fields, std::string_view separator = ",") {
  std::string inner;
  for (const auto& [name, value] : fields)
    inner.append(inner.empty() ? "" : separator)
        .append(Json(name).text)
        .append(":")
        .append(value.text);
  return enclosed('{', inner, '}');
}

template <class Map>
Json object_of(const Map& entries) {
  return object({entries.begin(), entries.end()});
}

template <class Items, class Convert = std::identity>
Json list(const Items& items, const Convert& convert = {}) {
  std::string inner;
  for (const auto& item : items)
    inner.append(inner.empty() ? "" : ",").append(Json(std::invoke(convert, item)).text);
  return enclosed('[', inner, ']');
}

template <class Value>
Json by_phase(const Report& report, const Value& value) {
  Fields fields;
  for (int i = 0; i < kPhaseCount; ++i)
    fields.emplace_back(key_of(static_cast<Phase>(i), report), value(static_cast<Phase>(i)));
  return object(fields);
}

Json json_of(const Machine& m) {
  return object({{"peak_flops", object_of(m.peak_flops)},
                 {"bytes_per_second", m.bytes_per_second},
                 {"core_speeds", list(m.core_speeds)},
                 {"other_load", m.other_load},
                 {"waited_seconds", m.waited_seconds}});
}

Json json_of(const Function& f, const Report& report) {
  return object({{"name", f.name},
                 {"arguments", f.arguments},
                 {"phase", key_of(f.phase, report)},
                 {"traced", f.is_traced},
                 {"assigns", f.assigns},
                 {"repeated", f.is_repeated},
                 {"steady", f.is_steady},
                 {"runs", f.runs},
                 {"rows", f.rows},
                 {"seconds", f.seconds},
                 {"traces", f.traces},
                 {"compilations", f.compilations},
                 {"setup_seconds", f.setup_seconds + f.repeated_setup_seconds},
                 {"retraced_because", f.retraced.cause},
                 {"untraced_because", f.untraced.cause},
                 {"step_seconds", list(f.samples, &StepSample::seconds)},
                 {"step_rows", list(f.samples, &StepSample::rows)}});
}

Json json_of(const Kernel& k) {
  return object({{"function", k.function},
                 {"layer", k.layer},
                 {"backward", k.is_backward},
                 {"kernel", k.name},
                 {"precision", k.precision},
                 {"plain", k.is_plain},
                 {"on_host", k.is_on_host},
                 {"op", k.op},
                 {"site", k.site},
                 {"seconds", k.seconds},
                 {"floor_seconds", k.floor},
                 {"calls", k.calls},
                 {"flops", k.flops},
                 {"elements", k.elements},
                 {"bytes", k.bytes},
                 {"memory_bytes", k.memory_bytes},
                 {"needed_bytes", k.need.bytes}});
}

Json json_of(const Line& line, const Report& report) {
  constexpr std::array kKinds{"own", "recording", "calling", "generating"};
  return object({{"phase", key_of(line.phase, report)},
                 {"site", line.site},
                 {"callee", line.callee},
                 {"kind", kKinds[static_cast<int>(line.kind)]},
                 {"seconds", line.seconds},
                 {"visits", line.visits}});
}

Json json_of(const Memory& memory) {
  const auto holding = [](const Holding& h) {
    return object({{"kind", h.kind},
                   {"name", h.name},
                   {"spec", h.spec},
                   {"count", h.count},
                   {"bytes", h.bytes}});
  };
  return object({{"resident_start", memory.resident_start},
                 {"resident_peak", memory.resident_peak},
                 {"engine_peak", memory.engine_peak},
                 {"peak_time", memory.peak_time},
                 {"alive", list(memory.alive, holding)}});
}

Json gpu_of(const Report& report) {
  const GpuTotals<std::int64_t>& gpu = report.gpu;
  if (!report.uses_gpu()) return object({});
  return object({{"busy_seconds", report.gpu_busy_seconds()},
                 {"idle_seconds", report.gpu_idle_seconds()},
                 {"waits", gpu.waits},
                 {"uploaded_bytes", gpu.uploaded_bytes},
                 {"downloaded_bytes", gpu.downloaded_bytes},
                 {"peak_bytes", gpu.peak_bytes},
                 {"allocations", gpu.allocations},
                 {"host_ops", gpu.host_ops}});
}

Json timeline_of(const Report& report) {
  const auto series = [&](Phase phase) {
    return list(report.timeline, [&](const Interval& interval) { return interval.phases[phase]; });
  };
  return object({{"interval_seconds", report.interval_seconds},
                 {"phases", by_phase(report, series)},
                 {"resident_bytes", list(report.timeline, &Interval::resident_bytes)},
                 {"engine_bytes", list(report.timeline, &Interval::engine_bytes)}});
}

}  // namespace

std::string to_json(const Report& report) {
  const auto finding = [](const Finding& f) {
    return object(
        {{"kind", f.kind}, {"seconds", f.seconds}, {"cause", f.cause}, {"remedy", f.remedy}});
  };
  const auto activity = [&](const Activity& a) {
    return object({{"phase", key_of(a.phase, report)},
                   {"name", a.name},
                   {"count", a.count},
                   {"seconds", a.seconds}});
  };
  const auto event = [&](const Event& e) {
    return list(std::array<Json, 4>{key_of(e.phase, report), e.name, e.start, e.seconds});
  };
  const auto rank = [](const system::RankAccount& r) {
    return object({{"waiting_seconds", r.waiting_seconds},
                   {"transfer_seconds", r.transfer_seconds},
                   {"exchanges", r.exchanges},
                   {"bytes", r.bytes}});
  };
  const Fields fields{
      {"format", "steppe-profile"},
      {"version", kProfileVersion},
      {"command", list(report.command)},
      {"language", report.language},
      {"outcome", report.outcome},
      {"started_at", report.started_at},
      {"seconds", report.seconds},
      {"findings", list(report.findings, finding)},
      {"summary", summarise(report)},
      {"setting", object_of(report.setting)},
      {"machine", json_of(report.machine)},
      {"phases", by_phase(report, [&](Phase phase) { return report.phases[phase]; })},
      {"activities", list(report.activities, activity)},
      {"functions", list(report.functions, [&](const Function& f) { return json_of(f, report); })},
      {"kernels", list(report.kernels, [](const Kernel& k) { return json_of(k); })},
      {"lines", list(report.lines, [&](const Line& line) { return json_of(line, report); })},
      {"memory", json_of(report.memory)},
      {"gpu", gpu_of(report)},
      {"ranks", list(report.ranks, rank)},
      {"timeline", timeline_of(report)},
      {"events", list(report.events, event)}};
  return object(fields, ",\n").text + "\n";
}

}  // namespace steppe::runtime::profiler
