// Exported functions, on flat lists, and traced graphs as plain data. The package adds the nesting.
#include "steppe/export.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "convert.h"
#include "graph/general_forms.h"
#include "graph/primitive.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "module.h"
#include "runtime/sizes/sized_graph.h"
#include "steppe/function.h"

namespace steppe::python {
namespace {

// Arrays and lists go straight to their ports' dtypes, unless that would drop a fraction.
Tensors call_exported(const ExportedFunction& function, const Objects& arguments) {
  const std::vector<Port>& ports = function.inputs();
  Tensors tensors;
  for (const nb::handle argument : arguments) {
    const std::size_t i = tensors.size();
    const bool converts = i < ports.size() && is_float(ports[i].dtype);
    tensors.push_back(converts ? to_tensor(argument, ports[i].dtype) : to_tensor(argument));
  }
  return function(tensors);
}

nb::str name_of_op(graph::Op op) {
  const std::string_view name = graph::primitive(op).name;
  return nb::str(name.data(), name.size());
}

// The attributes that the primitive's coding lists, apart from the shape and the dtype.
nb::dict fields_of(const graph::Node& node) {
  namespace field = graph::field;
  const graph::Coding& coding = graph::primitive(node.op).coding;
  const graph::Attributes& given = node.attributes;
  nb::dict fields;
  const auto add = [&](int group, const char* name, const auto& value) {
    if (coding.has(group)) fields[name] = value;
  };
  const auto add_list = [&](int group, const char* name, const auto& values) {
    if (coding.has(group)) fields[name] = to_tuple(Shape(values.begin(), values.end()));
  };
  add(field::kBits, "bits", given.bits);
  add_list(field::kStart, "start", given.start);
  add_list(field::kStep, "step", given.step);
  add_list(field::kAxes, "axes", given.axes);
  add(field::kAxis, "axis", given.axis);
  if (coding.has(field::kFold)) fields["fold"] = name_of_op(given.fold);
  add(field::kProduct | field::kIndexing, "batch", given.batch);
  add(field::kProduct, "contracted", given.contracted);
  add(field::kIndexing, "wraps", given.wrap_negative);
  add(field::kSliding, "axis", given.sliding.axis);
  add_list(field::kSliding, "lengths", given.sliding.lengths);
  add_list(field::kSliding, "strides", given.sliding.strides);
  add_list(field::kSliding, "dilations", given.sliding.dilations);
  add(field::kLoop, "length", given.scan.length);
  add(field::kLoop, "carries", given.scan.carries);
  add(field::kLoop, "xs", given.scan.xs);
  add(field::kLoop, "ys", given.scan.ys);
  add(field::kLoop, "reverse", given.scan.reverse);
  add(field::kIndex, "index", given.index);
  add(field::kCount, "count", given.count);
  add(field::kReverse, "reverse", given.reverse);
  return fields;
}

// (nodes, results). A node is (op, label, inputs, dtype, shape, fields, bodies), and is known by
// its position. The parameters come first.
nb::tuple description_of(const graph::Graph& graph) {
  graph::NodeMap<std::int64_t> positions;
  const auto positions_of = [&](const Tensors& values) {
    Shape found;
    for (const Tensor& value : values) found.push_back(positions.at(graph::key(value)));
    return to_tuple(found);
  };
  nb::list nodes;
  for (const Tensor& node : runtime::numbered_nodes(graph)) {
    nb::list bodies;
    for (const auto& body : node->attributes.bodies) bodies.append(description_of(*body));
    positions.emplace(graph::key(node), static_cast<std::int64_t>(nodes.size()));
    nodes.append(nb::make_tuple(name_of_op(node->op), node->label != nullptr ? *node->label : "",
                                positions_of(node->inputs), std::string(name_of(node->spec.dtype)),
                                to_tuple(node->spec.shape), fields_of(*graph::key(node)), bodies));
  }
  return nb::make_tuple(nodes, positions_of(graph.results));
}

// A function's graph as it was recorded, for the writer of another format.
class TracedGraph {
 public:
  TracedGraph(const TensorFunction& fn, const std::vector<TensorSpec>& arguments) {
    const InitScope outside_traces;
    {
      const graph::GeneralFormsScope general;
      body_ = graph::trace_body(fn, arguments, graph::Numbers::Inline);
    }
    body_.graph.results.resize(body_.result_count);
    for (const Variable& variable : body_.variables) operands_.push_back(variable.value());
    operands_ = graph::joined(operands_, body_.captures);
  }

  const graph::TracedBody& body() const { return body_; }
  // The values of the parameters after the arguments.
  const Tensors& operands() const { return operands_; }

  // An id for each operand that is the same in other traces. A node's id would not do for a
  // variable, since each read of one is a new node.
  nb::typed<nb::tuple, int, nb::ellipsis> identities() const {
    Shape numbers;
    for (const Variable& variable : body_.variables)
      numbers.push_back(reinterpret_cast<std::intptr_t>(variable.state().get()));
    for (const Tensor& capture : body_.captures)
      numbers.push_back(-static_cast<std::int64_t>(capture->id));
    return to_tuple(numbers);
  }

  // The value of the node at that position, which must depend on no argument.
  Tensor value_at(std::size_t position) {
    if (nodes_.empty()) nodes_ = runtime::numbered_nodes(body_.graph);
    const Tensors& parameters = body_.graph.parameters;
    const Tensors arguments = graph::part_of(parameters, 0, body_.argument_count);
    return graph::inline_graph({parameters, {nodes_.at(position)}},
                               graph::joined(arguments, operands_))[0];
  }

 private:
  graph::TracedBody body_;
  Tensors operands_, nodes_;
};

void bind_traced_graph(nb::module_& m) {
  nb::class_<TracedGraph>(m, "TracedGraph", "A function's graph, as it was recorded.")
      .def(
          "__init__",
          [](TracedGraph* self, const Callback& fn, const std::vector<TensorSpec>& specs) {
            new (self) TracedGraph([&](const Tensors& xs) { return load<Tensors>(fn(xs)); }, specs);
          },
          "fn"_a, "specs"_a)
      .def("describe", [](const TracedGraph& self) { return description_of(self.body().graph); })
      .def("value_at", &TracedGraph::value_at, "position"_a)
      .def_prop_ro("operands", [](const TracedGraph& self) { return self.operands(); })
      .def("identities", &TracedGraph::identities)
      .def(
          "assigned",
          [](const TracedGraph& self) -> nb::typed<nb::tuple, int, nb::ellipsis> {
            return to_tuple(Shape(self.body().written.begin(), self.body().written.end()));
          },
          "The positions of the operands that are variables which it assigns.")
      .def_prop_ro("made_variables",
                   [](const TracedGraph& self) { return self.body().made_variables; });
  m.def("primitive_names", [] {
    std::vector<std::string> names;
    for (int op = 0; op < graph::kOpCount; ++op)
      names.emplace_back(graph::primitive(static_cast<graph::Op>(op)).name);
    return names;
  });
}

}  // namespace

void bind_export(nb::module_& m) {
  bind_traced_graph(m);
  const nb::exception<FormatError> format_error(m, "FormatError", PyExc_ValueError);

  nb::class_<Port>(m, "Port")
      .def(nb::init<std::string, DType, Shape>(), "name"_a, "dtype"_a, "shape"_a)
      .def_ro("name", &Port::name)
      .def_prop_ro("dtype", [](const Port& port) { return port.dtype; })
      .def_prop_ro("shape", [](const Port& port) -> nb::typed<nb::tuple, int, nb::ellipsis> {
        return to_tuple(port.shape);
      });

  using Function = ExportedFunction;
  nb::class_<Function>(m, "ExportedFunction")
      .def(
          "__init__",
          [](Function* self, const Callback& fn, const std::vector<Port>& inputs,
             const Shape& batch_sizes, const std::vector<std::string>& output_names,
             const std::map<std::string, std::string>& metadata) {
            new (self) Function([&](const Tensors& xs) { return load<Tensors>(fn(xs)); }, inputs,
                                {batch_sizes, output_names, metadata});
          },
          "fn"_a, "inputs"_a, "batch_sizes"_a, "output_names"_a, "metadata"_a)
      .def_static("load", &Function::load, "path"_a)
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    return Function::from_bytes(
                        {static_cast<const std::byte*>(bytes.data()), bytes.size()});
                  })
      .def("save", &Function::save, "path"_a)
      .def("to_bytes",
           [](const Function& function) {
             const std::vector<std::byte> bytes = function.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_prop_ro("inputs", &Function::inputs)
      .def_prop_ro("outputs", &Function::outputs)
      .def_prop_ro("metadata", &Function::metadata)
      .def_prop_ro("batch_sizes",
                   [](const Function& function) -> nb::typed<nb::tuple, int, nb::ellipsis> {
                     return to_tuple(function.batch_sizes());
                   })
      .def_prop_ro("takes_any_batch_size", &Function::takes_any_batch_size)
      .def("compile", &Function::compile)
      .def("__call__", &call_exported, "arguments"_a);
  m.attr("DEFAULT_BATCH_SIZES") = to_tuple(ExportOptions().batch_sizes);
}

}  // namespace steppe::python
