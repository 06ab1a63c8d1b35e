cmake_minimum_required(VERSION 3.20)
project(steppe VERSION 0.1.0 LANGUAGES CXX)

option(STEPPE_PYTHON "Build the Python extension" OFF)
option(STEPPE_TESTS "Build the C++ tests" OFF)
option(STEPPE_FUZZ "Build the random programs without the other tests, or GoogleTest" OFF)
option(STEPPE_UNITY "Compile several files at a time, which halves a clean build" ON)
option(STEPPE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Only the kernels gain from -O3, and they ask for it themselves.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(cmake/sanitize.cmake)

add_library(steppe_warnings INTERFACE)
target_compile_options(steppe_warnings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-psabi
  $<$<BOOL:${STEPPE_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
add_subdirectory(src/graph/numerics)
add_subdirectory(src/cpu/simd)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/src/(cpu/simd|graph/numerics)/")
add_library(steppe STATIC ${engine_sources} $<TARGET_OBJECTS:steppe_numerics>)
add_library(steppe::steppe ALIAS steppe)
set_source_files_properties(src/runtime/profiler/process.cpp PROPERTIES
  COMPILE_DEFINITIONS STEPPE_VERSION="${PROJECT_VERSION}")
target_compile_features(steppe PUBLIC cxx_std_20)
target_include_directories(steppe PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(steppe PRIVATE steppe_simd $<BUILD_INTERFACE:steppe_warnings> Threads::Threads
  ${CMAKE_DL_LIBS})

# Files of one folder share most of their headers and templates, so they are compiled a few at a time.
function(compile_in_groups target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" DIRECTORY)
    get_filename_component(folder "${folder}" NAME)
    math(EXPR count_${folder} "0${count_${folder}} + 1")
    math(EXPR group "(${count_${folder}} - 1) / 8")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STEPPE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()
compile_in_groups(steppe)

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
if(STEPPE_PYTHON)
  add_subdirectory(python)
endif()
if(STEPPE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/gpu)
endif()
if(STEPPE_TESTS OR STEPPE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
