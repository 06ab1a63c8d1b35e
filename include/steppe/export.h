// Writing a function and its weights to a file, and running such a file. See docs/export.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "steppe/batches.h"
#include "steppe/tensor.h"

namespace steppe {

// A file that is not steppe's, is damaged, is past the format's limits or is of a newer version.
class FormatError : public ValueError {
 public:
  using ValueError::ValueError;
};

// In a Port's shape, the length of an axis that follows the batch size.
inline constexpr std::int64_t kBatchAxis = -1;

// An input or output of an exported function. Of an input, only the first axis may be kBatchAxis.
struct Port {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;

  bool operator==(const Port&) const = default;
};

// Such as "pixels: float32(None, 784)".
std::string to_string(const Port& port);

struct ExportOptions {
  // The function is traced for each of these, if an input has a batch axis.
  std::vector<std::int64_t> batch_sizes = {1, 8, 64};
  // By default "output_0", "output_1" and so on.
  std::vector<std::string> output_names;
  // Any UTF-8 text to keep with it, such as the names of classes.
  std::map<std::string, std::string> metadata;
};

// Traces `fn`, and writes it with the present values of the variables and tensors that it uses. The
// file appears whole or not at all. A failure to write throws std::filesystem::filesystem_error.
void export_function(const TensorFunction& fn, const std::filesystem::path& path,
                     const std::vector<Port>& inputs, const ExportOptions& options = {});

// A function from a file. It is a handle: copies share the weights, and any number of threads may
// call it at once.
class ExportedFunction {
 public:
  // What export_function would write, with no file.
  ExportedFunction(const TensorFunction& fn, const std::vector<Port>& inputs,
                   const ExportOptions& options = {});
  // These check all of the file, and run nothing. They throw FormatError,
  // std::filesystem::filesystem_error, or MemoryError if it exceeds config::memory_limit().
  static ExportedFunction load(const std::filesystem::path& path);
  static ExportedFunction from_bytes(std::span<const std::byte> bytes);

  // If the function assigns variables, both of these save the variables' present values.
  void save(const std::filesystem::path& path) const;
  std::vector<std::byte> to_bytes() const;

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;
  // The batch sizes that the function was traced for, ascending. Empty if no input has a batch
  // axis.
  std::vector<std::int64_t> batch_sizes() const;
  // Whether it treats rows independently, and so serves other sizes by splitting and padding.
  bool takes_any_batch_size() const;
  // The outputs for a batch of this size. Throws ShapeError if it cannot serve that size.
  std::vector<TensorSpec> results(std::int64_t batch_size) const;

  // Compiles for every batch size now. Otherwise each is compiled by the first call that needs it.
  void compile() const;

  // Inputs are converted to their ports' dtypes, except from floats to integers or bool.
  // Under a tape or a trace, records its ops.
  Tensors operator()(const Tensors& inputs) const;
  // The same on the caller's memory, with a sink for each output. Where the inputs are in C order
  // and have their ports' dtypes, a steady call allocates nothing.
  void run(std::span<const ArrayView> inputs, std::span<const ResultSink> outputs) const;

 private:
  class Loaded;
  explicit ExportedFunction(std::shared_ptr<const Loaded> loaded);

  std::shared_ptr<const Loaded> loaded_;
};

}  // namespace steppe
