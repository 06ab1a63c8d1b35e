// Variables by name, and saving and restoring them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "steppe/variable.h"

namespace steppe {

struct NamedVariable {
  std::string name;
  Variable variable;
};

// The variables of a model or an optimizer, in the order added. It is a handle: copies share them.
// Add to it from one thread at a time.
class VariableStore {
 public:
  // The seed decides the layers' initial weights and dropout masks, and `dtype` their dtype.
  explicit VariableStore(std::uint64_t seed = 0, DType dtype = DType::Float32);

  // Throws ValueError if the name is taken.
  Variable add(const std::string& name, const Tensor& initial, bool trainable = true);
  // A new random key each time.
  Tensor next_key();
  DType dtype() const;

  const std::vector<NamedVariable>& all() const;
  // Throws ValueError if there is none of that name.
  Variable at(const std::string& name) const;

 private:
  struct Entries;
  std::shared_ptr<Entries> entries_;
};

// Writes one file, which appears whole or not at all, with the values of one moment.
// Throws std::filesystem::filesystem_error.
void save_variables(const std::filesystem::path& path, const std::vector<VariableStore>& stores);

// Assigns each variable the value saved under its name. If it throws, none has changed:
// filesystem_error, FormatError, or ValueError if the names, shapes or dtypes differ. With
// `ignore_others`, the file may hold more, such as an optimizer's state.
void load_variables(const std::filesystem::path& path, const std::vector<VariableStore>& stores,
                    bool ignore_others = false);

}  // namespace steppe
