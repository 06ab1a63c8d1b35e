// The exceptions that steppe raises. Each message names the op and the offending values.
#pragma once

#include <stdexcept>

namespace steppe {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Shapes that do not fit an op's rule.
class ShapeError : public Error {
 public:
  using Error::Error;
};

// An axis outside a tensor's rank, or one given twice.
class AxisError : public Error {
 public:
  using Error::Error;
};

// A dtype that an op does not take.
class DTypeError : public Error {
 public:
  using Error::Error;
};

// An index outside its axis. One held in a tensor is found when a result is read or assigned.
class IndexError : public Error {
 public:
  using Error::Error;
};

// Any other argument or setting that is not allowed.
class ValueError : public Error {
 public:
  using Error::Error;
};

// A program that cannot be made to fit in config::memory_limit(). Nothing has been changed.
class MemoryError : public Error {
 public:
  using Error::Error;
};

// A NaN or an infinity, under config::check_numerics(). Nothing has been changed.
class NumericsError : public Error {
 public:
  using Error::Error;
};

// A library or a device that was asked for is missing, or does not work.
class DependencyError : public Error {
 public:
  using Error::Error;
};

// The ranks of an MPI job disagree on what to do, or have lost one of their number.
class RankError : public Error {
 public:
  using Error::Error;
};

// The value of a symbolic tensor was needed, such as a traced function's argument, or a tensor was
// used after its trace had ended.
class TraceError : public Error {
 public:
  using Error::Error;
};

}  // namespace steppe
