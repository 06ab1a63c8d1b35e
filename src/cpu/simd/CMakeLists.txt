# The kernels, compiled once for each instruction set that the target architecture may have.
add_library(steppe_simd STATIC processor.cpp)
target_include_directories(steppe_simd PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(steppe_simd PRIVATE steppe_warnings)

function(add_instruction_set name)
  add_library(steppe_${name} OBJECT kernels.cpp)
  target_include_directories(steppe_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(steppe_${name} PRIVATE STEPPE_KERNELS=${name}_kernels)
  target_compile_options(steppe_${name} PRIVATE -O3 -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(steppe_${name} PRIVATE steppe_warnings)
  target_sources(steppe_simd PRIVATE $<TARGET_OBJECTS:steppe_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx2 -mfma -mbmi2
                      -mprefer-vector-width=512)
  add_instruction_set(avx2 -mavx2 -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_instruction_set(neon)
endif()
add_instruction_set(baseline -DSTEPPE_PORTABLE)
