// Turns a list of a library's functions into function pointers, as the members of a struct that
// derives from Calls.
#pragma once

#include <type_traits>

#include "system/library.h"

namespace steppe::gpu {

struct Calls {
  system::Library library;
};

#define STEPPE_CALL(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = library.function<__VA_ARGS__>(#name);

}  // namespace steppe::gpu
