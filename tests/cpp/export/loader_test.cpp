// Files that are damaged, and files whose checksum is right but whose contents are not.
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

#include "export/checksum.h"
#include "export/container.h"
#include "export/op_codes.h"
#include "samples.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using exporting::Encoder;
using FileBytes = std::vector<std::byte>;

std::string refusal_of(const FileBytes& file) {
  return message_of<FormatError>([&] { ExportedFunction::from_bytes(file); });
}

FileBytes sample_file(const std::string& name) {
  const std::vector<ExportSample> samples = export_samples();
  const auto sample = std::ranges::find(samples, name, &ExportSample::name);
  return ExportedFunction(sample->fn, sample_ports(), {.batch_sizes = {2}}).to_bytes();
}

// A function of one float32(2, 3) with one output, whose graph `write` gives.
FileBytes file_with_graph(const std::function<void(Encoder&)>& write) {
  Encoder out;
  for (const int count : {0, 1}) out.integer(count);
  out.name("x");
  out.spec({DType::Float32, {2, 3}});
  out.integer(1);
  out.name("y");
  for (const int none : {0, 0}) out.integer(none);
  out.name("");
  for (const int number : {1, 1, 0}) out.integer(number);
  write(out);
  return exporting::container_bytes({exporting::FileKind::Function, out.bytes()});
}

void write_op(Encoder& out, const std::string& name, const Shape& numbers) {
  out.integer(1);
  out.name(name);
  out.name("");
  for (const std::int64_t number : numbers) out.integer(number);
}

// `numbers` holds the op's operands and fields. Its first result is the output.
FileBytes file_with_op(const std::string& name, const Shape& numbers) {
  return file_with_graph([&](Encoder& out) {
    write_op(out, name, numbers);
    out.integers(Shape{1});
  });
}

TEST(Loader, HasZlibsChecksum) {
  const std::string text = "The quick brown fox jumps over the lazy dog";
  const auto bytes = std::as_bytes(std::span(text));
  EXPECT_EQ(exporting::crc32(bytes), 0x414FA339);
  EXPECT_EQ(exporting::crc32(bytes.subspan(5), exporting::crc32(bytes.first(5))), 0x414FA339);
}

TEST(Loader, RefusesEveryTruncationAndEveryChangedByte) {
  const FileBytes file = sample_file("dense");
  for (std::size_t i = 1; i < file.size(); ++i) {
    EXPECT_EQ(count_of("it is truncated", refusal_of({file.begin(), file.begin() + i})), 1) << i;
    FileBytes changed = file;
    changed[i] ^= std::byte{0x10};
    EXPECT_THROW(ExportedFunction::from_bytes(changed), FormatError) << i;
  }
}

TEST(Loader, SurvivesEveryChangedByteBehindARightChecksum) {
  int loaded = 0;
  for (const char* name : {"views", "windows", "lanes", "loops", "state"}) {
    const FileBytes file = sample_file(name);
    for (std::size_t i = 0; i < file.size(); ++i) {
      FileBytes changed = file;
      changed[i] ^= std::byte{2};
      exporting::reseal(changed);
      try {
        ExportedFunction::from_bytes(changed).compile();
        ++loaded;
      } catch (const FormatError&) {
      }
    }
  }
  EXPECT_GT(loaded, 100);
}

TEST(Loader, ChecksWhatTheShapeRulesTakeForGranted) {
  const Tensor x = ones({2, 3}, DType::Float32);
  EXPECT_EQ(sum(ExportedFunction::from_bytes(file_with_op("add", {0, 0}))({x})[0]).item<int>(), 12);
  constexpr std::int64_t kHuge = std::int64_t{1} << 30;
  const std::vector<std::tuple<std::string, Shape, std::string>> cases = {
      {"system", {0}, "there is no op \"system\""},
      {"row_blocks", {0}, "there is no op \"row_blocks\""},
      {"add", {0, 1}, "the number of a value is 1, but must be from 0 to 0"},
      {"reshape", {0, 1, 7}, "shape (2, 3) cannot become (7,)"},
      {"reshape", {0, 2, -2, -3}, "the length of an axis is -2"},
      {"broadcast", {0, 4, kHuge, kHuge, 2, 3}, "has over 2^40 elements"},
      {"slice", {0, 2, 2, 3, 2, 0, 1, 2, 1, 1}, "does not fit (2, 3)"},
      {"cumsum", {0, 2}, "axis 2 is out of range"},
      {"concatenate", {kHuge}, "the length of a list of values is 1073741824"},
      {"cond", {0}, "it has no predicate"},
      {"scan", {1, 0, 2, 2, 0, 0, 0}, "it has fewer operands than carries and xs"},
      {"scan", {1, 0, 2, 1, 0, 0, 0, 0, 0}, "its body has the wrong number of results"},
      {"while_loop", {1, 0, 2, 0}, "it has no flag"}};
  for (const auto& [op, numbers, reason] : cases) {
    const std::string refusal = refusal_of(file_with_op(op, numbers));
    EXPECT_EQ(count_of(reason, refusal), 1) << refusal;
  }
}

TEST(Loader, RefusesDeepNestingWithoutRecursing) {
  const FileBytes file = file_with_graph([](Encoder& out) {
    for (int depth = 0; depth < 100'000; ++depth) write_op(out, "scan", {1, 0, 1, 1, 0, 0, 0});
  });
  EXPECT_EQ(count_of("nested over 8 deep", refusal_of(file)), 1);
}

TEST(Loader, RefusesAResultLargerThanMemoryBeforeAllocating) {
  const auto loaded =
      ExportedFunction::from_bytes(file_with_op("broadcast", {0, 4, 1 << 18, 1 << 19, 2, 3}));
  EXPECT_THROW(loaded({ones({2, 3}, DType::Float32)}), MemoryError);
}

// The file holds all of export_samples() as they were, and the results that they gave.
TEST(Loader, StillRunsAFileOfVersion1) {
  const std::filesystem::path path = STEPPE_TEST_DATA "/every_op.v1.steppe";
  const ExportedFunction loaded = ExportedFunction::load(path);
  const Tensors results = loaded({sample_batch(3)});
  ASSERT_GT(results.size(), 60);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = loaded.outputs()[i].name;
    std::istringstream expected(loaded.metadata().at(name));
    for (const double value : results[i].to_vector<double>()) {
      double wanted = 0;
      ASSERT_TRUE(expected >> wanted) << name;
      EXPECT_NEAR(value, wanted, 1e-5 * (1 + std::abs(wanted))) << name;
    }
  }
  const std::string description =
      exporting::read_container(path, exporting::FileKind::Function).description;
  for (const exporting::OpCode& code : exporting::op_codes()) {
    if (code.version > 1) continue;
    Encoder spelt;
    spelt.text(code.name);
    EXPECT_NE(description.find(spelt.bytes()), std::string::npos) << code.name;
  }
}

}  // namespace
}  // namespace steppe::testing
