// Counts what the programs reach, of all that they should.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "graph/node.h"

namespace steppe::testing {

// Each count is of programs, however often one of them reaches the item.
class Coverage {
 public:
  // Expects every pass, rewrite rule, primitive, kind of step and kernel.
  Coverage();

  void expect(const std::string& group, std::string_view item);
  void note(const std::string& group, std::string_view item);
  void note_primitives(const graph::Graph& graph);
  // From a compiled program's text.
  void note_steps(const std::string& dump);
  void end_program();

  // With `in_full`, each kernel is listed too.
  void print(std::ostream& out, bool in_full) const;
  std::vector<std::string> unreached() const;

 private:
  std::map<std::string, std::map<std::string, std::int64_t, std::less<>>> groups_;
  std::set<std::int64_t*> reached_now_;
};

}  // namespace steppe::testing
