# Builds for the sanitizers, with Clang. See docs/testing.md.
set(STEPPE_SANITIZE "" CACHE STRING "address (with undefined behaviour, and for libFuzzer) or thread")
set(STEPPE_SANITIZE_LEVEL -O0 CACHE STRING "-O1 takes three times as long to build, and runs faster")

if(STEPPE_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined)
  add_compile_options(-fno-sanitize-recover=all
    -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitize-ignore.txt)
  add_compile_definitions(STEPPE_FENCE_BUFFERS _GLIBCXX_ASSERTIONS)
elseif(STEPPE_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
elseif(STEPPE_SANITIZE)
  message(FATAL_ERROR "STEPPE_SANITIZE is \"${STEPPE_SANITIZE}\", but must be address or thread")
endif()

if(STEPPE_SANITIZE)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "STEPPE_SANITIZE needs Clang")
  endif()
  # Without NDEBUG, and without a level of its own.
  set(CMAKE_CXX_FLAGS_RELEASE "")
  add_compile_options(${sanitizers} ${STEPPE_SANITIZE_LEVEL} -gline-tables-only -fno-omit-frame-pointer)
  add_compile_definitions(STEPPE_SANITIZED)
  add_link_options(${sanitizers})
endif()
