// Turns what a callable records into a closed Graph.
#pragma once

#include <atomic>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "graph/context.h"
#include "graph/node.h"
#include "steppe/variable.h"

namespace steppe::graph {

// The graph's parameters are (arguments, variables, captures), and its results are (what the
// callable returned, the new values of the written variables).
struct TracedBody {
  Graph graph;
  std::size_t argument_count = 0;
  std::size_t result_count = 0;
  std::vector<Variable> variables;
  // Positions in `variables`.
  std::vector<std::size_t> written;
  // Outer values that the callable used.
  Tensors captures;
  bool made_variables = false;
};

// Whether numbers other than 0 and 1 stay inside a body. As captures they are outside its
// structure, so a loop that differs only in such a number needs no new program.
enum class Numbers : std::uint8_t { Inline, Capture };

TracedBody trace_body(const TensorFunction& fn, const std::vector<TensorSpec>& arguments,
                      Numbers numbers);

// Intercepts the reads and assignments of variables while a callable is being traced.
class TraceFrame {
 public:
  Tensor read(const Variable& variable);
  void write(const Variable& variable, const Tensor& value);
  // The variables used so far, and the parameters that stand for their initial values.
  std::vector<Variable> variables() const;
  Tensors initial_values() const;

  // A new node with `value`'s value, whose gradient goes to `earlier` instead. It lets a tape
  // outside the trace credit a variable with every read, those after an assignment too.
  static Tensor relink(const Tensor& earlier, const Tensor& value);
  static void note_new_variable();

  // Never 0, and never that of another frame, past or present.
  std::uintptr_t id() const { return id_; }

 private:
  friend TracedBody trace_body(const TensorFunction&, const std::vector<TensorSpec>&, Numbers);

  struct Access {
    Variable variable;
    Tensor initial;
    Tensor current;
  };

  Access& access(const Variable& variable);

  static inline std::atomic<std::uintptr_t> last_id{0};

  std::uintptr_t id_ = ++last_id;
  std::vector<Access> accesses_;
  std::unordered_map<const VariableState*, std::size_t> positions_;
};

}  // namespace steppe::graph
