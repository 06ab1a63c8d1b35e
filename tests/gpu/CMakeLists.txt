# What checks the GPU drivers without a card. Each part needs its vendor's headers, and the
# Makefile asks for it by name, so that it fails without them.
set(CUDA_HEADERS "" CACHE PATH "The folder with CUDA 13's cuda.h, nvrtc.h and cublasLt.h")
find_path(CLBLAST_HEADERS clblast_c.h)

function(add_against_headers name headers)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE steppe_warnings)
endfunction()

if(CLBLAST_HEADERS)
  add_against_headers(opencl_headers ${CLBLAST_HEADERS})
else()
  add_custom_target(opencl_headers COMMAND ${CMAKE_COMMAND} -E echo "Install libclblast-dev."
    COMMAND ${CMAKE_COMMAND} -E false)
endif()
if(CUDA_HEADERS)
  add_against_headers(cuda_headers ${CUDA_HEADERS})
  add_subdirectory(emulator)
endif()
