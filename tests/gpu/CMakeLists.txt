# What checks the GPU drivers without a card. Each part needs its vendor's headers, and the
# Makefile asks for it by name, so that it fails without them.
set(CUDA_HEADERS "" CACHE PATH "The folder with CUDA 13's cuda.h, nvrtc.h and cublas_v2.h")
find_path(CLBLAST_HEADERS clblast_c.h)

function(add_against_headers name kind headers)
  add_library(${name} ${kind} EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE steppe_warnings)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default)
endfunction()

if(CLBLAST_HEADERS)
  add_against_headers(opencl_headers OBJECT ${CLBLAST_HEADERS})
else()
  add_custom_target(opencl_headers COMMAND ${CMAKE_COMMAND} -E echo "Install libclblast-dev."
    COMMAND ${CMAKE_COMMAND} -E false)
endif()
if(CUDA_HEADERS)
  add_against_headers(cuda_headers OBJECT ${CUDA_HEADERS})
  add_against_headers(fake_cuda SHARED ${CUDA_HEADERS})
  add_against_headers(fake_cublas SHARED ${CUDA_HEADERS})
  target_link_libraries(fake_cublas PRIVATE fake_cuda)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  set_target_properties(fake_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 13)
endif()
