#include "trace_watch.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "convert.h"
#include "graph/state_lock.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "interpreter.h"
#include "runtime/replay.h"
#include "steppe/function.h"

namespace steppe::python {
namespace {

// Who a file of code belongs to. The calls that hidden code makes are ignored.
enum class Origin : std::uint8_t { Library, User, Hidden };

// Lists the code that runs on this thread, through Python's profiling hook. A profiler that is
// already installed still gets every event.
class Watch {
 public:
  Watch(nb::object origins, nb::object on_user_call)
      : origins_(std::move(origins)), on_user_call_(std::move(on_user_call)) {}

  nb::object run(const nb::callable& fn) {
    struct Installed {
      Watch& watch;
      Watch* outer = std::exchange(current, &watch);
      ~Installed() {
        const nb::error_scope keep_error;
        PyEval_SetProfile(watch.profiler_, watch.profiler_state_.ptr());
        watch.profiler_state_.reset();
        watch.on_user_call_.reset();
        watch.on_first_use.reset();
        watch.show_length.reset();
        current = outer;
      }
    };
    const PyThreadState* thread = PyThreadState_Get();
    profiler_ = thread->c_profilefunc;
    profiler_state_ = nb::borrow(thread->c_profileobj);
    PyEval_SetProfile(&Watch::on_event, nb::capsule(this).ptr());
    const Installed installed{*this};
    return surviving_exit([&] { return fn(); });
  }

  static inline thread_local Watch* current = nullptr;

  // Pairs of a library's code and its globals.
  nb::list library_code;
  // The built-in functions that were called, one for each definition.
  nb::list library_builtins, user_builtins;
  // By id: each `random.Random` that was used, and whether all its draws came from explicit seeds.
  nb::dict generators;
  // The tensors that the call has used. A reused address only makes a tensor look used, which is
  // safe.
  std::unordered_set<const PyObject*> used_tensors;
  bool used_variable_outside = false;
  bool was_refused = false;
  // If set, it is called before the first run of each of those functions, with the function and
  // whether the user's code is the caller.
  nb::object on_first_use;
  // If set, it returns the stand-in that Python sees for a length.
  nb::object show_length;

 private:
  static int on_event(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument) {
    Watch& self = *static_cast<Watch*>(nb::borrow<nb::capsule>(capsule).data());
    if (self.profiler_ != nullptr &&
        self.profiler_(self.profiler_state_.ptr(), frame, event, argument) != 0) {
      return -1;
    }
    try {
      self.see(frame, event, argument);
      return 0;
    } catch (nb::python_error& error) {
      error.restore();
      return -1;
    }
  }

  void see(PyFrameObject* frame, int event, PyObject* argument) {
    if (hidden_ != nullptr) {
      if (event == PyTrace_RETURN && frame == hidden_) hidden_ = nullptr;
    } else if (event == PyTrace_CALL) {
      const Origin origin = origin_of(frame);
      if (origin == Origin::Hidden) hidden_ = frame;
      if (origin == Origin::User) {
        surviving_exit([&] { on_user_call_(nb::handle(reinterpret_cast<PyObject*>(frame))); });
      }
    } else if (event == PyTrace_C_CALL && PyCFunction_Check(argument)) {
      const bool by_user = origin_of(frame) == Origin::User;
      note_generator(frame, *reinterpret_cast<PyCFunctionObject*>(argument));
      if (builtins_[by_user].insert(reinterpret_cast<PyCFunctionObject*>(argument)->m_ml).second) {
        (by_user ? user_builtins : library_builtins).append(nb::handle(argument));
        announce(argument, by_user);
      }
    }
  }

  void note_generator(PyFrameObject* caller, const PyCFunctionObject& method) {
    auto* const type = reinterpret_cast<PyTypeObject*>(generator_type_.ptr());
    if (method.m_self == nullptr || PyObject_TypeCheck(method.m_self, type) == 0) return;
    const nb::int_ identity(reinterpret_cast<std::uintptr_t>(method.m_self));
    const bool seeds = std::string_view(method.m_ml->ml_name) == "seed";
    if (!seeds && generators.contains(identity)) return;
    // The caller is `Random.seed(self, a)`.
    const nb::handle frame(reinterpret_cast<PyObject*>(caller));
    const bool has_seed = seeds && !frame.attr("f_locals").attr("get")("a").is_none();
    if (!has_seed || !generators.contains(identity))
      generators[identity] = nb::make_tuple(nb::handle(method.m_self), has_seed);
  }

  void announce(nb::handle function, bool by_user) const {
    if (on_first_use) surviving_exit([&] { on_first_use(function, by_user); });
  }

  Origin origin_of(PyFrameObject* frame) {
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    if (const auto known = seen_.find(code.ptr()); known != seen_.end()) return known->second.first;
    const nb::object file = code.attr("co_filename");
    const auto origin = surviving_exit([&] { return nb::cast<Origin>(origins_[file]); });
    seen_.try_emplace(code.ptr(), origin, code);
    if (origin == Origin::Library) {
      library_code.append(nb::make_tuple(code, nb::steal(PyFrame_GetGlobals(frame))));
      announce(code, false);
    }
    return origin;
  }

  nb::object origins_, on_user_call_;
  nb::object generator_type_ = nb::module_::import_("_random").attr("Random");
  Py_tracefunc profiler_ = nullptr;
  nb::object profiler_state_;
  const PyFrameObject* hidden_ = nullptr;
  std::unordered_map<const PyObject*, std::pair<Origin, nb::object>> seen_;
  std::array<std::unordered_set<const PyMethodDef*>, 2> builtins_;
};

void add_narrowings(const graph::Graph& graph, nb::set& dtypes) {
  for (const Tensor& node : graph::sorted_nodes(graph.results)) {
    if (node->op == graph::Op::Cast && is_integer(node.dtype()) &&
        node->inputs[0].spec() == TensorSpec{DType::Int64, {}}) {
      dtypes.add(store(node.dtype()));
    }
    for (const auto& body : node->attributes.bodies) add_narrowings(*body, dtypes);
  }
}

bool can_be_output(const Tensor& tensor, const Tensors& inputs) {
  const graph::StateLock lock;
  const graph::TraceFrame* frame = graph::context().frame;
  if (frame == nullptr) return false;
  std::unordered_set<const graph::Node*> own;
  for (const Tensor& parameter : graph::joined(inputs, frame->initial_values())) {
    own.insert(graph::key(parameter));
  }
  const auto is_known = [](const Tensor& node) { return !node.is_symbolic(); };
  return std::ranges::all_of(graph::sorted_nodes({tensor}, is_known), [&](const Tensor& node) {
    return node->op != graph::Op::Parameter || own.contains(graph::key(node));
  });
}

}  // namespace

void note_tensor_use(nb::handle tensor) {
  if (Watch::current != nullptr) Watch::current->used_tensors.insert(tensor.ptr());
}

nb::object shown_length(std::int64_t length) {
  const bool is_hidden = Watch::current != nullptr && Watch::current->show_length;
  return is_hidden ? Watch::current->show_length(length) : nb::int_(length);
}

void note_refusal() {
  if (Watch::current != nullptr) Watch::current->was_refused = true;
}

void note_variable_use() {
  if (Watch::current != nullptr && !is_tracing()) Watch::current->used_variable_outside = true;
}

void bind_trace_watch(nb::module_& m) {
  nb::enum_<Origin>(m, "Origin")
      .value("LIBRARY", Origin::Library)
      .value("USER", Origin::User)
      .value("HIDDEN", Origin::Hidden);
  nb::class_<Watch>(m, "Watch", "Sees what one call runs. `origins` maps file names to Origins.")
      .def(nb::init<nb::object, nb::object>(), "origins"_a, "on_user_call"_a)
      .def("run", &Watch::run, "fn"_a)
      .def_ro("library_code", &Watch::library_code)
      .def_ro("library_builtins", &Watch::library_builtins)
      .def_ro("user_builtins", &Watch::user_builtins)
      .def_ro("generators", &Watch::generators)
      .def_ro("used_variable_outside", &Watch::used_variable_outside,
              "Whether a variable was used in an init scope.")
      .def("has_used", [](const Watch& self, nb::handle tensor) {
        return self.used_tensors.contains(tensor.ptr());
      });
  m.def("can_be_output", &can_be_output, "tensor"_a, "inputs"_a,
        "False for a tensor of a loop's body, or of another trace than the one with these inputs.");
  m.def("is_watching", [] { return Watch::current != nullptr; });
  m.def(
      "on_first_use",
      [](nb::callable hook) {
        if (Watch::current != nullptr) Watch::current->on_first_use = std::move(hook);
      },
      "For the rest of the watched call, `hook(function, by_user)` runs before the first call of "
      "each built-in function and of each library's code.");
  m.def(
      "show_lengths_by",
      [](nb::callable hook) {
        if (Watch::current != nullptr) Watch::current->show_length = std::move(hook);
      },
      "For the rest of the watched call, shapes and sizes hold `hook(length)` for each length.");
  m.def(
      "was_refused", [] { return Watch::current != nullptr && Watch::current->was_refused; },
      "Whether the watched call has asked in vain for a traced value, or for its text.");
  m.def(
      "rebind",
      [](PyTensor& object, const Tensor& value, bool weak) {
        object.tensor = value;
        object.weak = weak;
      },
      "object"_a, "value"_a, "weak"_a = false, "Makes a Tensor object stand for another value.");
  m.def(
      "integer_narrowings",
      [](const Trace& trace) {
        nb::set dtypes;
        add_narrowings(trace.replay().program().graph, dtypes);
        return dtypes;
      },
      "The integer dtypes to which the trace converts int64 scalars.");
}

}  // namespace steppe::python
