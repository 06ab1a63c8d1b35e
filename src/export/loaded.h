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

  // The contents to save, with the present values of the state.
  exporting::Container container() const;

  // The program for exactly this batch size, or null.
  const exporting::BatchProgram* exact(std::int64_t rows) const;
  // Throws ShapeError unless a batch of this size can be served.
  void check_batch_size(std::int64_t rows) const;
  // A program whose results have the shapes of those for this batch size, apart from their number
  // of rows.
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

  // The variants' graphs have been moved out of it, into the programs.
  exporting::Contents contents;
  std::vector<Port> outputs;
  std::deque<exporting::BatchProgram> programs;
  // The programs that can serve a part of a batch (see Variant::by_rows), by ascending batch size.
  std::vector<const exporting::BatchProgram*> splitters;

 private:
  const exporting::BatchProgram& next_for(std::int64_t rows) const;
  // The cost, in rows, of serving `rows` with only the first `count` splitters.
  double cost(std::int64_t rows, std::size_t count) const;

  exporting::Container container_;
  std::vector<Variable> state_;
};

}  // namespace steppe
