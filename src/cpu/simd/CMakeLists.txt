# The kernels, compiled once for each instruction set that the target architecture may have.
add_library(steppe_simd STATIC processor.cpp)
target_include_directories(steppe_simd PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(steppe_simd PRIVATE $<BUILD_INTERFACE:steppe_warnings>)

# A short loop that lay across two cache lines took 1.7 times as long on Zen 3, so they are aligned.
function(add_instruction_set name sources)
  add_library(steppe_${name} OBJECT ${sources})
  target_include_directories(steppe_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(steppe_${name} PRIVATE STEPPE_SET=${name})
  target_compile_options(steppe_${name} PRIVATE $<$<NOT:$<BOOL:${STEPPE_SANITIZE}>>:-O3>
    -ffp-contract=fast -fno-math-errno -falign-functions=64 -falign-loops=32 ${ARGN})
  target_link_libraries(steppe_${name} PRIVATE steppe_warnings)
  target_sources(steppe_simd PRIVATE $<TARGET_OBJECTS:steppe_${name}>)
endfunction()

set(families kernels.cpp axes.cpp casts.cpp fourier.cpp functions.cpp integers.cpp moves.cpp
  nibble_tiles.cpp ordering.cpp small_matrices.cpp stored_bytes.cpp stored_floats.cpp triangles.cpp)
# Otherwise a loop that compares floats is not vectorised.
set_source_files_properties(casts.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx2 -mfma -mbmi2 -mprefer-vector-width=512)
  add_instruction_set(avx512 "${families}" ${avx512})
  add_instruction_set(avx512bf16 bfloat16_products.cpp ${avx512} -mavx512bf16)
  add_instruction_set(avx2 "${families}" -mavx2 -mfma -mf16c)
  add_instruction_set(avx512vnni stored_bytes.cpp ${avx512} -mavx512vnni)
  add_instruction_set(avxvnni stored_bytes.cpp -mavx2 -mfma -mf16c -mavxvnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_instruction_set(neon "${families}")
  add_instruction_set(neondot stored_bytes.cpp -march=armv8.2-a+dotprod)
endif()
add_instruction_set(baseline "${families}" -DSTEPPE_PORTABLE)
