# All that uses Eigen. It is slow to compile, so it includes none of the engine's other headers.
include(${PROJECT_SOURCE_DIR}/cmake/eigen.cmake)

add_library(steppe_numerics OBJECT elimination.cpp fourier.cpp special.cpp spectra.cpp)
target_include_directories(steppe_numerics PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(steppe_numerics SYSTEM PRIVATE ${STEPPE_EIGEN_HEADERS})
target_compile_definitions(steppe_numerics PRIVATE EIGEN_MPL2_ONLY EIGEN_NO_DEBUG EIGEN_DONT_PARALLELIZE)
target_link_libraries(steppe_numerics PRIVATE steppe_warnings)
# GCC finds these in Eigen's code once that is inlined, where a system header no longer hides them.
target_compile_options(steppe_numerics PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
if(STEPPE_SANITIZE)
  # Instrumenting Eigen would take longer than all the rest of the build.
  target_compile_options(steppe_numerics PRIVATE -fno-sanitize=all -g0)
endif()
