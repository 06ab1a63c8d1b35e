// What an ExportedFunction refers to.
#pragma once

#include <deque>
#include <vector>

#include "export/batch_program.h"
#include "steppe/variable.h"

namespace steppe {

class ExportedFunction::Loaded {
 public:
  explicit Loaded(exporting::Container container);

  // With the present state.
  exporting::Container container() const;

  // The one for exactly this batch size, or null.
  const exporting::BatchProgram* exact(std::int64_t rows) const;
  // Throws ShapeError unless a batch of this size can be served.
  void check_batch_size(std::int64_t rows) const;
  // Any program whose results have the shapes of those for this batch size, apart from their rows.
  const exporting::BatchProgram& typical(std::int64_t rows) const;

  // Calls fn(program, piece) for the pieces that serve a batch at the least cost.
  template <class Fn>
  void for_each_piece(std::int64_t rows, const Fn& fn) const {
    if (const exporting::BatchProgram* whole = exact(rows))
      return fn(*whole, exporting::Piece{0, rows});
    for (std::int64_t first = 0; first < rows;) {
      const exporting::BatchProgram& program = next_for(rows - first);
      const exporting::Piece piece{first, std::min(program.batch_size(), rows - first)};
      fn(program, piece);
      first += piece.rows;
    }
  }

  // Its graphs are empty: the programs have them.
  exporting::Contents contents;
  std::vector<Port> outputs;
  std::deque<exporting::BatchProgram> programs;
  // Those that are by_rows, by ascending batch size.
  std::vector<const exporting::BatchProgram*> splitters;

 private:
  const exporting::BatchProgram& next_for(std::int64_t rows) const;
  // Of serving `rows` with the first `count` splitters.
  double cost(std::int64_t rows, std::size_t count) const;

  exporting::Container container_;
  std::vector<Variable> state_;
};

}  // namespace steppe
