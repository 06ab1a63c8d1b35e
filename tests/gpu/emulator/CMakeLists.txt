# The emulator: stand-ins for NVIDIA's libraries, under their names. They are never installed.
add_custom_target(cuda_emulator)

function(add_stand_in name version)
  add_library(emulated_${name} SHARED EXCLUDE_FROM_ALL ${name}.cpp ${ARGN})
  target_include_directories(emulated_${name} SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(emulated_${name} PRIVATE steppe_warnings ${CMAKE_DL_LIBS})
  target_compile_options(emulated_${name} PRIVATE -fno-semantic-interposition)
  target_link_options(emulated_${name} PRIVATE -Wl,-Bsymbolic-functions)
  set_target_properties(emulated_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
  if(NOT name STREQUAL cuda)
    target_link_libraries(emulated_${name} PRIVATE emulated_cuda)
  endif()
  compile_in_groups(emulated_${name})
  add_dependencies(cuda_emulator emulated_${name})
endfunction()

add_stand_in(cuda 1 accesses.cpp barriers.cpp fiber.cpp grid.cpp halves.cpp launch.cpp memory.cpp
  module.cpp mutation.cpp settings.cpp streams.cpp traffic.cpp translate.cpp undefined.cpp
  warps.cpp)
add_stand_in(cublasLt 13)
add_stand_in(nvrtc 13)

find_file(REAL_NVRTC libnvrtc.so.13 PATHS ${CUDA_HEADERS}/.. PATH_SUFFIXES lib64 lib REQUIRED
  NO_DEFAULT_PATH)
get_filename_component(nvrtc_folder ${REAL_NVRTC} DIRECTORY)
file(GLOB builtins ${nvrtc_folder}/libnvrtc-builtins.so.13.*)
list(GET builtins 0 builtins)
target_sources(emulated_cuda PRIVATE syntax.cpp)
set_source_files_properties(syntax.cpp PROPERTIES
  COMPILE_DEFINITIONS "NVRTC_LIBRARY=\"${REAL_NVRTC}\";NVRTC_BUILTINS=\"${builtins}\"")
