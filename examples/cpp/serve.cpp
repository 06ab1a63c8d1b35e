// Serves an exported model that has one input, a batch, and one float32 output.
//
//   serve MODEL < rows.txt
//
// Each line holds one or more rows, as numbers between spaces. It is answered with one line.
#include <steppe/export.h>

#include <cstdio>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

using namespace steppe;

namespace {

std::vector<float> predict(const ExportedFunction& model, const std::string& line) {
  std::istringstream words(line);
  std::vector<double> numbers;
  for (double number = 0; words >> number;) numbers.push_back(number);
  if (!words.eof()) throw std::invalid_argument("a line holds something other than numbers");

  const Port& port = model.inputs()[0];
  Shape shape = port.shape;
  shape[0] = 1;
  const std::int64_t per_row = element_count(shape);
  const auto count = static_cast<std::int64_t>(numbers.size());
  if (per_row == 0 || count % per_row != 0) {
    throw std::invalid_argument(std::to_string(count) + " numbers are no batch of " +
                                to_string(port));
  }
  shape[0] = count / per_row;

  // The model casts its input to the port's dtype, but refuses to cast floats to integers.
  std::vector<std::int64_t> integers;
  ArrayView input{numbers.data(), DType::Float64, shape};
  if (!is_float(port.dtype)) {
    integers = Tensor::from_vector(numbers, shape).to_vector<std::int64_t>();
    input = {integers.data(), DType::Int64, shape};
  }
  const TensorSpec result = model.results(shape[0])[0];
  std::vector<float> output(element_count(result.shape));
  const ResultSink sink{output.data(), result.bytes()};
  model.run({&input, 1}, {&sink, 1});
  return output;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: serve MODEL < rows.txt\n", stderr);
    return 2;
  }
  const ExportedFunction model = ExportedFunction::load(argv[1]);
  if (model.inputs().size() != 1 || model.batch_sizes().empty() || model.outputs().size() != 1 ||
      model.outputs()[0].dtype != DType::Float32) {
    throw std::invalid_argument("the model must have one input, a batch, and one float32 output");
  }
  model.compile();
  for (std::string line; std::getline(std::cin, line);) {
    for (const float value : predict(model, line)) std::printf("%.9g ", value);
    std::printf("\n");
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
