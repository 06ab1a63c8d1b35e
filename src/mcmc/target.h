// A model compiled to programs whose only argument is one float64 vector of its free coordinates.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/repeated_program.h"
#include "steppe/mcmc.h"

namespace steppe::mcmc {

class Target {
 public:
  // Traces the model's functions once, and checks the starts.
  Target(const Model& model, bool with_gradient, int threads);

  std::int64_t size() const { return std::ssize(starts_[0]); }
  bool has_gradient() const { return has_gradient_; }
  // How many threads may share one run of its programs.
  int threads() const { return threads_; }
  // The chain's own start, or else the one that all chains share.
  const std::vector<double>& start(int chain) const {
    return starts_[starts_.size() > 1 ? chain : 0];
  }

  // The name of the parameter that a free coordinate belongs to, as in messages.
  const std::string& parameter_at(std::int64_t coordinate) const;

  // Both programs run on the CPU. This one gives the log density, and then its gradient if the
  // target has one.
  const runtime::RepeatedProgram& density() const { return *density_; }
  // Gives the quantities to store.
  const runtime::RepeatedProgram& keep() const { return *keep_; }
  const std::vector<TensorSpec>& kept() const { return kept_; }

 private:
  bool has_gradient_;
  int threads_;
  std::vector<std::vector<double>> starts_;
  // Each parameter's name, keyed by the end of its coordinates.
  std::map<std::int64_t, std::string> names_;
  std::vector<TensorSpec> kept_;
  std::unique_ptr<const runtime::RepeatedProgram> density_, keep_;
};

}  // namespace steppe::mcmc
