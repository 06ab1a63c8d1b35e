# A cross build has no installed GoogleTest, so it is given the sources instead.
set(STEPPE_GTEST_SOURCE "" CACHE PATH "GoogleTest's sources, to use instead of an installed one")
if(STEPPE_GTEST_SOURCE)
  set(BUILD_GMOCK OFF CACHE BOOL "" FORCE)
  add_subdirectory("${STEPPE_GTEST_SOURCE}" googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

function(add_test_program name)
  set(patterns ${ARGN})
  list(TRANSFORM patterns APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE steppe steppe_test_support steppe_warnings GTest::gtest_main)
  # The tests' own code gains nothing from optimisation, and compiles much faster without.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(steppe_test_support STATIC ${support_sources})
target_include_directories(steppe_test_support PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(steppe_test_support PRIVATE steppe steppe_warnings GTest::gtest)
target_compile_options(steppe_test_support PRIVATE -O1)

add_test_program(kernel_tests cpu)
add_test_program(engine_tests graph ops autodiff compile runtime train)
