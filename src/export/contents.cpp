#include "export/contents.h"

#include <algorithm>
#include <set>

#include "export/graph_reader.h"
#include "export/graph_writer.h"
#include "graph/traverse.h"

namespace steppe {

std::string to_string(const Port& port) {
  std::string axes;
  for (const std::int64_t length : port.shape) {
    axes += (axes.empty() ? "" : ", ") + (length == kBatchAxis ? "None" : std::to_string(length));
  }
  return graph::message(port.name, ": ", port.dtype, "(", axes,
                        port.shape.size() == 1 ? ",)" : ")");
}

namespace exporting {
namespace {

constexpr std::int64_t kMaxPorts = 65536;

template <class Item>
void check_names(const std::vector<Item>& items, std::string_view what) {
  std::set<std::string_view> seen;
  for (const Item& item : items) {
    if (!seen.insert(item.name).second) refuse("two ", what, " are named \"", item.name, "\"");
  }
}

void read_signature(Decoder& in, Contents& contents) {
  for (std::size_t left = in.count("the number of notes", kMaxPorts); left > 0; --left) {
    const std::string& key = in.name();
    if (!contents.metadata.emplace(key, in.text()).second) refuse("two notes have the key ", key);
  }
  for (std::size_t left = in.count("the number of inputs", kMaxPorts); left > 0; --left) {
    Port input{in.name(), in.dtype(),
               in.integers("the length of an axis", kBatchAxis, kMaxElements)};
    if (std::ranges::count(input.shape, kBatchAxis) > (has_rows(input) ? 1 : 0)) {
      refuse("only an input's first axis may be the batch, unlike that of ", to_string(input));
    }
    contents.inputs.push_back(std::move(input));
  }
  for (std::size_t left = in.count("the number of outputs", kMaxPorts); left > 0; --left) {
    contents.outputs.push_back({in.name(), in.flag("an output's flag")});
  }
  check_names(contents.inputs, "inputs");
  check_names(contents.outputs, "outputs");
}

void check_results(const Variant& variant, const Contents& contents, const graph::Arrays& arrays) {
  const Tensors& results = variant.graph.results;
  const std::size_t outputs = contents.outputs.size();
  if (results.size() != outputs + contents.state.size()) {
    refuse("a graph has ", results.size(), " results, not ", outputs + contents.state.size());
  }
  for (std::size_t i = 0; i < contents.state.size(); ++i) {
    const TensorSpec& wanted = arrays[contents.state[i]].spec;
    if (results[outputs + i].spec() != wanted) {
      refuse("an array of ", wanted, " cannot become ", results[outputs + i].spec());
    }
  }
  if (!variant.by_rows) return;
  if (!contents.state.empty() || std::ranges::none_of(contents.inputs, has_rows)) {
    refuse("a function with state, or with no batch axis, cannot run by rows");
  }
  const Variant& first = *std::ranges::find(contents.variants, true, &Variant::by_rows);
  for (std::size_t i = 0; i < outputs; ++i) {
    TensorSpec wanted = first.graph.results[i].spec();
    const bool has_axis = !wanted.shape.empty();
    if (contents.outputs[i].has_rows && has_axis) wanted.shape[0] = variant.batch_size;
    if (results[i].spec() != wanted || (contents.outputs[i].has_rows && !has_axis)) {
      refuse("output ", i, " is ", results[i].spec(), " for a batch of ", variant.batch_size,
             ", and so cannot be joined by rows");
    }
  }
}

}  // namespace

std::vector<TensorSpec> specs_for(const std::vector<Port>& inputs, std::int64_t batch_size) {
  std::vector<TensorSpec> specs;
  for (const Port& input : inputs) {
    specs.push_back({input.dtype, input.shape});
    if (has_rows(input)) specs.back().shape[0] = batch_size;
  }
  return specs;
}

std::string describe(const Contents& contents) {
  Encoder out;
  out.count(contents.metadata.size());
  for (const auto& [key, text] : contents.metadata) {
    out.name(key);
    out.text(text);
  }
  out.count(contents.inputs.size());
  for (const Port& input : contents.inputs) {
    out.name(input.name);
    out.spec({input.dtype, input.shape});
  }
  out.count(contents.outputs.size());
  for (const Output& output : contents.outputs) {
    out.name(output.name);
    out.integer(output.has_rows);
  }
  out.integers(contents.state);
  out.name(is_name(contents.obstacle) ? contents.obstacle : "");
  out.count(contents.variants.size());
  for (const Variant& variant : contents.variants) {
    out.integer(variant.batch_size);
    out.integer(variant.by_rows);
    write_graph(variant.graph, out);
  }
  return out.bytes();
}

Contents read_contents(const Container& container) {
  Decoder in(container.description);
  Contents contents;
  read_signature(in, contents);
  const auto array_count = static_cast<std::int64_t>(container.arrays.size());
  std::int64_t previous = -1;
  for (std::size_t left = in.count("the number of state arrays"); left > 0; --left) {
    previous = in.integer("the number of a state array", previous + 1, array_count - 1);
    contents.state.push_back(previous);
  }
  contents.obstacle = in.name();

  GraphReader reader(in);
  const std::int64_t largest = std::ranges::any_of(contents.inputs, has_rows) ? kMaxElements : 1;
  previous = 0;
  for (std::size_t left = in.count("the number of batch sizes", kMaxBatchSizes); left > 0; --left) {
    previous = in.integer("a batch size", previous + 1, largest);
    std::vector<TensorSpec> parameters = specs_for(contents.inputs, previous);
    for (const graph::Array& array : container.arrays) parameters.push_back(array.spec);
    contents.variants.push_back({previous, in.flag("a graph's flag"), reader.read(parameters)});
    check_results(contents.variants.back(), contents, container.arrays);
  }
  if (contents.variants.empty()) refuse("it holds no graph");
  in.expect_end();
  contents.work = reader.work();
  return contents;
}

}  // namespace exporting
}  // namespace steppe
