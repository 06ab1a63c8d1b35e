#include <numeric>
#include <thread>

#include "runtime/profiler/hooks.h"
#include "runtime/profiler/recorder.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

namespace prof = runtime::profiler;

// What a recorder holds after `work`, before any limits are measured.
prof::Report report_of(const std::function<void()>& work) {
  const auto recorder = prof::start_recorder({});
  work();
  prof::stop_recorder(*recorder);
  return recorder->report(prof::now());
}

double flops_in(const prof::Report& report, const std::string& layer, bool backward) {
  double flops = 0;
  for (const prof::Kernel& kernel : report.kernels)
    flops += kernel.layer == layer && kernel.is_backward == backward ? kernel.flops : 0;
  return flops;
}

TEST(Profiler, WorkIsCountedByLayerAndPassThroughLoopsAndRowBlocks) {
  const Variable weights(full({64, 64}, 0.01, DType::Float32));
  const TensorFunction step = function(
      [&](const Tensors& xs) {
        GradientTape tape;
        tape.start();
        const Tensor loss = [&] {
          const NameScope model("model");
          const NameScope cell("cell");
          const auto body = [&](const Tensors& h, const Tensors& x) {
            return ScanResult{{tanh(matmul(h[0] + x[0], weights.value()))}, {}};
          };
          return sum(scan(body, {zeros({512, 64}, DType::Float32)}, xs).carry[0]);
        }();
        tape.stop();
        return tape.gradient({loss}, {weights});
      },
      "step");
  const Tensor x = full({10, 512, 64}, 1, DType::Float32);
  evaluate({x});
  const std::int64_t before = config::counters().product_flops;
  const prof::Report report = report_of([&] {
    for (int i = 0; i < 5; ++i) step({x});
  });

  const double forward = 5 * 10 * 2.0 * 512 * 64 * 64;
  EXPECT_DOUBLE_EQ(flops_in(report, "model/cell", false), forward);
  EXPECT_DOUBLE_EQ(flops_in(report, "model/cell", true),
                   config::counters().product_flops - before - forward);
  const prof::Function& own = report.functions.at(0);
  EXPECT_EQ(std::tie(own.name, own.runs, own.traces, own.compilations),
            std::tuple("step", 5, 1, 1));
  double seconds = 0;
  for (const prof::Kernel& kernel : report.kernels) seconds += kernel.seconds;
  EXPECT_NEAR(seconds, own.seconds, 1e-9);
  EXPECT_NEAR(std::reduce(report.phases.seconds.begin(), report.phases.seconds.end()),
              report.seconds, 1e-9);
}

// The bytes that one layer needs in one call of `body` on a float32 matrix, in such matrices.
double needed_matrices(const std::string& layer, const std::function<Tensor(const Tensor&)>& body) {
  const Tensor x = full({512, 256}, 1, DType::Float32);
  evaluate({x});
  const TensorFunction step =
      function([&](const Tensors& xs) { return Tensors{body(xs[0])}; }, "step");
  step({x});  // A program that was compiled before the profile began has its needs too.
  double bytes = 0;
  for (const prof::Kernel& kernel : report_of([&] { step({x}); }).kernels)
    bytes += kernel.layer == layer ? kernel.need.bytes : 0;
  return bytes / static_cast<double>(x.spec().bytes());
}

Tensor sines(Tensor x) {
  const NameScope scope("sines");
  for (int i = 0; i < 10; ++i) x = sin(x);
  return x;
}

TEST(Needs, ALayerNeedsItsInputAndOutputWhateverLiesBetween) {
  EXPECT_NEAR(needed_matrices("sines", sines), 2, 0.01);
  const auto pairs = [](const Tensor& x) {
    const NameScope scope("pairs");
    return sum(tanh(reshape(x, {512, 256, 1}) - reshape(x, {512, 1, 256})), {2});
  };
  EXPECT_NEAR(needed_matrices("pairs", pairs), 2, 0.01);
}

TEST(Needs, AFusedKernelGoesByTheLayerWithMostOfItsWork) {
  const auto then_scaled = [](const Tensor& x) {
    const Tensor y = sines(x);
    const NameScope scope("scale");
    return y * 3;
  };
  EXPECT_NEAR(needed_matrices("sines", then_scaled), 2, 0.01);
  EXPECT_EQ(needed_matrices("scale", then_scaled), 0);
}

TEST(Needs, OnlyARecurrentNetworkNeedsItsStateInEveryIteration) {
  const auto iterated = [](const std::function<Tensor(const Tensor&)>& next) {
    return needed_matrices("loop", [&](const Tensor& x) {
      const NameScope scope("loop");
      const auto body = [&](const Tensors& h, const Tensors&) {
        return ScanResult{{next(h[0])}, {}};
      };
      return scan(body, {x}, {zeros({20}, DType::Float32)}).carry[0];
    });
  };
  EXPECT_LT(iterated([](const Tensor& h) { return sin(h); }), 4);
  const Variable weights(full({256, 256}, 0.01, DType::Float32));
  EXPECT_GT(iterated([&](const Tensor& h) { return sin(matmul(h, weights.value())); }), 40);
}

TEST(Profiler, ThreadsMayRunProgramsWhileProfilersComeAndGo) {
  const TensorFunction twice =
      function([](const Tensors& x) { return Tensors{x[0] * 2}; }, "twice");
  Profiler outer;
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 3; ++i) {
      threads.emplace_back([&] {
        for (int run = 0; run < 200; ++run) twice({Tensor::scalar(1.0F)});
      });
    }
    for (int i = 0; i < 20; ++i) const Profiler inner;
  }
  EXPECT_NE(outer.stop().to_json().find("\"runs\":600"), std::string::npos);
  EXPECT_FALSE(is_profiling());
}

TEST(PhaseClock, EachMomentGoesToOnePhase) {
  prof::Timeline timeline;
  prof::PhaseClock clock(timeline, {1});
  clock.end_startup({2});
  clock.open(1, Phase::Callbacks, "monitor", {3});
  clock.open(2, Phase::Compute, "predict", {4});
  clock.close(2, {6});
  clock.open(3, Phase::Tracing, "predict", {6});
  clock.close(3, {7});
  clock.close(1, {8});
  // Three of these five seconds pass while another thread runs the step.
  clock.open(4, Phase::Input, "generator", {8});
  clock.close(4, {13, 3});
  prof::Report report;
  clock.write(report);
  timeline.write(report);
  EXPECT_EQ(report.phases.seconds, (std::array<double, 8>{2, 1, 0, 3, 2, 4, 0, 1}));
  double in_timeline = 0;
  for (const prof::Interval& interval : report.timeline)
    in_timeline += interval.phases[Phase::Callbacks];
  EXPECT_NEAR(in_timeline, 4, 1e-9);
}

TEST(PhaseClock, AMillionSpansOfEndlessNamesTakeBoundedRoom) {
  prof::Timeline timeline;
  prof::PhaseClock clock(timeline, {});
  prof::Samples<int> samples;
  for (int i = 0; i < 1'000'000; ++i) {
    if (i % 10 == 0) {
      clock.open(i, Phase::Input, std::to_string(i), {i * 1.0});
      clock.close(i, {i + 0.5});
    }
    samples.add(i);
  }
  prof::Report report;
  clock.write(report);
  timeline.write(report);
  EXPECT_DOUBLE_EQ(report.phases[Phase::Input], 50'000);
  EXPECT_LE(report.activities.size(), 201);
  EXPECT_LE(report.events.size(), 8000);
  EXPECT_LE(report.timeline.size(), 512);
  EXPECT_LE(samples.values().size(), 512);
  EXPECT_NEAR(samples.values()[samples.values().size() / 2], 500'000, 10'000);
}

// Ten seconds of training on two threads, after two of start-up.
prof::Report healthy_report() {
  prof::Report report{.language = "Python",
                      .seconds = 12,
                      .setting = {{"isa", "avx512bf16"}, {"compute_dtype", "float32"}}};
  report.machine = {
      .threads = 2, .usable_cpus = 2, .usable_cores = 2, .peak_flops = {{"float32", 100e9}}};
  report.machine.bytes_per_second = 20e9;
  report.machine.cached_bytes_per_second = 100e9;
  report.machine.elements_per_second = 15e9;
  report.phases[Phase::Startup] = 2;
  report.phases[Phase::Compute] = 10;
  report.functions = {{.name = "step",
                       .is_traced = true,
                       .runs = 1000,
                       .rows = 64'000,
                       .seconds = 10,
                       .traces = 2}};
  report.kernels = {{.function = "step",
                     .layer = "dense",
                     .name = "product",
                     .precision = "float32",
                     .seconds = 10,
                     .flops = 500e9,
                     .calls = 1000,
                     .barriers = 1000}};
  return report;
}

void add_activity(prof::Report& report, Phase phase, const std::string& name, double seconds) {
  report.seconds += seconds;
  report.phases[phase] += seconds;
  report.activities.push_back({phase, name, 10, seconds});
}

std::string kinds_after(const std::function<void(prof::Report&)>& change) {
  prof::Report report = healthy_report();
  change(report);
  prof::set_floors(report);
  std::string kinds;
  for (const Finding& finding : prof::diagnose(report))
    kinds += (kinds.empty() ? "" : " ") + finding.kind;
  return kinds;
}

TEST(Findings, UsualCostsAreNone) {
  EXPECT_EQ(
      kinds_after([](prof::Report& r) {
        add_activity(r, Phase::Validation, "validation", 2);
        add_activity(r, Phase::Callbacks, "a progress bar", 0.5);
        add_activity(r, Phase::Input, "a generator", 0.5);
        add_activity(r, Phase::Host, "", 5);
        r.lines = {{Phase::Host, "train.py:90", "keras: Model.save", prof::LineKind::Own, 5, 1}};
      }),
      "");
}

TEST(Findings, TheyAreRankedBySecondsLost) {
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              add_activity(r, Phase::Input, "a generator", 30);
              add_activity(r, Phase::Validation, "validation", 50);
              add_activity(r, Phase::Callbacks, "a callback", 35);
            }),
            "validation callback input");
}

TEST(Findings, EachSettingThatSlowsProgramsIsNamed) {
  EXPECT_EQ(kinds_after([](prof::Report& r) { r.machine.threads = 1; }), "threads");
  EXPECT_EQ(kinds_after([](prof::Report& r) { r.machine.best_isa_gain = 2; }), "instruction_set");
  EXPECT_EQ(kinds_after([](prof::Report& r) { r.machine.waited_seconds = 6; }), "load");
  EXPECT_EQ(kinds_after([](prof::Report& r) { r.setting["compute_dtype"] = "bfloat16"; }),
            "precision");
  EXPECT_EQ(kinds_after([](prof::Report& r) { r.kernels[0].precision = "float64"; }), "precision");
  EXPECT_EQ(kinds_after([](prof::Report& r) { r.setting["reference_mode"] = "on"; }),
            "reference_mode");
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              r.functions[0].rows = 1000;
              r.kernels[0].flops = 10e9;
              r.kernels[0].need.bytes = 100e9;
              r.kernels[0].is_backward = true;
            }),
            "small_batches");
}

// Its floor is a tenth of a second.
void add_kernel(prof::Report& report, const std::string& layer, const std::string& name,
                double seconds) {
  report.seconds += seconds;
  report.phases[Phase::Compute] += seconds;
  report.functions[0].seconds += seconds;
  report.kernels.push_back({.function = "step",
                            .layer = layer,
                            .name = name,
                            .seconds = seconds,
                            .need = {.bytes = 2e9},
                            .site = "net.py:7",
                            .calls = 1000,
                            .barriers = 1000});
}

TEST(Floors, AnyOpFarAboveItsFloorIsNamedWithItsLayerLineAndGain) {
  prof::Report report = healthy_report();
  add_kernel(report, "model/mixer", "unheard_of", 30);
  prof::set_floors(report);
  EXPECT_NEAR(report.kernels[0].floor, 5, 1e-3);
  const std::vector<Finding> findings = prof::diagnose(report);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_NEAR(findings[0].seconds, 29.9, 1e-3);
  EXPECT_EQ(findings[0].cause,
            "75% of the steady state goes to `unheard_of` in model/mixer, at net.py:7: 30.0 s, "
            "where the floor is 100 ms.");
}

TEST(Floors, SmallLossesAddUpOverOneOpOrOneLayer) {
  const auto spread = [](bool same_layer, bool same_op) {
    return kinds_after([=](prof::Report& r) {
      for (const std::string own : {"a", "b", "c", "d", "e"})
        add_kernel(r, same_layer ? "layer" : "layer_" + own, same_op ? "op" : own, 2);
    });
  };
  EXPECT_EQ(spread(true, false), "above_floor");
  EXPECT_EQ(spread(false, true), "above_floor");
  EXPECT_EQ(spread(false, false), "");
}

TEST(Floors, SlowProductsAreAFindingUnlessBytesOrLoadOrTheirSizeExplainThem) {
  const auto slow_and = [](const std::function<void(prof::Report&)>& change) {
    return kinds_after([&](prof::Report& r) {
      r.kernels[0].flops = 180e9;
      change(r);
    });
  };
  EXPECT_EQ(slow_and([](prof::Report&) {}), "above_floor");
  EXPECT_EQ(slow_and([](prof::Report& r) { r.kernels[0].need.bytes = 150e9; }), "");
  EXPECT_EQ(slow_and([](prof::Report& r) { r.machine.waited_seconds = 8; }), "load");
  // No product of 3 us is worth two threads.
  EXPECT_EQ(slow_and([](prof::Report& r) { r.kernels[0].calls = r.kernels[0].barriers = 1e6; }),
            "");
}

TEST(Floors, LayersOfOneClassAddUpAndSoDoLinesOfOneFile) {
  const auto spread = [](const std::string& before, const std::string& after) {
    return kinds_after([&](prof::Report& r) {
      for (const std::string own : {"1", "2", "3", "4", "5"})
        add_kernel(r, std::string(before).append(own).append(after), "op_" + own, 2);
    });
  };
  EXPECT_EQ(spread("model/mixer_", ""), "above_floor");
  EXPECT_EQ(spread("model/block_", "/mixer"), "above_floor");
  EXPECT_EQ(spread("net.py:", ""), "above_floor");
}

TEST(Floors, WhatAKernelDoesOrAPlanMovesBeyondTheNeedsIsNoExcuse) {
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              add_kernel(r, "features", "map", 10);
              r.kernels[1].elements = r.kernels[1].need.arithmetic = 150e9;
            }),
            "above_floor");
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              r.kernels[0].flops = 180e9;
              r.kernels[0].bytes = r.kernels[0].memory_bytes = 200e9;
            }),
            "above_floor");
}

TEST(Floors, ArithmeticIsTheWorkOfASimulationAndWithinReasonOfADensity) {
  const auto without_products = [](bool is_sampler, double bytes) {
    return kinds_after([=](prof::Report& r) {
      r.functions[0].is_repeated = is_sampler;
      r.kernels[0].flops = 0;
      r.kernels[0].need = {.bytes = bytes, .arithmetic = 75e9};
    });
  };
  EXPECT_EQ(without_products(false, 1e6), "");
  EXPECT_EQ(without_products(true, 12e9), "");
  EXPECT_EQ(without_products(true, 1e6), "above_floor");
}

TEST(Floors, ThereAreFloorsWhereMemoryIsTooShortToMeasureItsBandwidth) {
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              add_kernel(r, "ranks", "sort", 10);
              r.machine.bytes_per_second = 0;
            }),
            "above_floor");
}

TEST(Floors, ASlowOpComesBeforeTheSettingsThatItMagnifies) {
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              add_kernel(r, "ranks", "sort", 8);
              r.machine.threads = 1;
            }),
            "above_floor threads");
}

TEST(Floors, SetUpIsNoFindingAndHidesNone) {
  const auto after_setup = [](double slow_seconds) {
    return kinds_after([=](prof::Report& r) {
      add_kernel(r, "ranks", "sort", slow_seconds);
      r.seconds += 100;
      r.phases[Phase::Compute] += 100;
      r.functions.push_back({.name = "init", .is_steady = false, .runs = 80, .seconds = 100});
      r.kernels.push_back({.function = "init",
                           .name = "erf_inv",
                           .seconds = 100,
                           .need = {.bytes = 1e6},
                           .is_steady = false,
                           .calls = 80,
                           .barriers = 80});
    });
  };
  EXPECT_EQ(after_setup(1), "");
  EXPECT_EQ(after_setup(10), "above_floor");
}

TEST(PhaseClock, ALineThatKeepsMakingVariablesIsNoLoop) {
  prof::Timeline timeline;
  prof::PhaseClock clock(timeline, {});
  for (int gap = 0; gap < 10; ++gap)
    clock.sample_line("build", "", prof::LineKind::Own, 2, gap, gap + 1);
  for (int gap = 10; gap < 20; ++gap)
    clock.sample_line("loop", "", prof::LineKind::Own, 1, gap, 10);
  prof::Report report;
  clock.write(report);
  EXPECT_FALSE(report.lines.at(0).is_in_loop());
  EXPECT_TRUE(report.lines.at(1).is_in_loop());
}

TEST(Findings, RecordingAndCompilingAfterATraceGaveUpCountAsItsRetracing) {
  EXPECT_EQ(kinds_after([](prof::Report& r) {
              r.functions[0].traces = 11;
              r.functions[0].retraced = {"argument `n` changes", "", 10};
              r.functions[0].untraced = {"what it reads keeps changing", "", 90};
              r.functions.push_back(
                  {.name = "ops", .runs = 90, .compilations = 90, .repeated_setup_seconds = 5});
              add_activity(r, Phase::Compiling, "ops", 5);
              add_activity(r, Phase::Host, "", 8);
              r.lines = {{Phase::Host, "train.py:9", "", prof::LineKind::Recording, 8, 90}};
            }),
            "retracing");
}

TEST(Findings, CallsOfReplaysArePartOfAnUntracedStepThatRecordsOpsToo) {
  const auto with_recording = [](double seconds) {
    return kinds_after([=](prof::Report& r) {
      r.functions[0].is_traced = false;
      add_activity(r, Phase::Host, "", 30 + seconds);
      r.lines = {{Phase::Host, "train.py:9", "", prof::LineKind::Calling, 30, 90},
                 {Phase::Host, "train.py:8", "", prof::LineKind::Recording, seconds, 90}};
    });
  };
  EXPECT_EQ(with_recording(15), "untraced");
  EXPECT_EQ(with_recording(1), "small_calls");
}

TEST(Findings, OnlySteadyGrowthIsALeak) {
  const auto grown = [](std::int64_t until) {
    return kinds_after([=](prof::Report& r) {
      for (std::int64_t i = 0; i < 100; ++i)
        r.functions[0].samples.push_back({0.01, 64, 0, std::min(i, until) << 20});
    });
  };
  EXPECT_EQ(grown(100), "kept_outputs");
  EXPECT_EQ(grown(55), "");
}

TEST(CheckNumerics, AFaultNamesItsOpAndChangesNothing) {
  const Variable total(Tensor::scalar(1.0F));
  const TensorFunction step = function(
      [&](const Tensors& x) {
        const NameScope scope("layer");
        total.assign_add(log(x[0]) * 0);
        return Tensors{};
      },
      "step");
  config::set_check_numerics(true);
  step({Tensor::scalar(2.0F)});
  std::string text;
  try {
    step({Tensor::scalar(0.0F)});
  } catch (const NumericsError& error) {
    text = error.what();
  }
  config::set_check_numerics(false);
  EXPECT_NE(text.find("in step 2 of step, the first op to give an infinity was `log` in layer"),
            std::string::npos)
      << text;
  EXPECT_EQ(total.value().item<float>(), 1);
}

}  // namespace
}  // namespace steppe::testing
