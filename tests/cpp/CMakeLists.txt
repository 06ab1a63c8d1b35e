include(googletest.cmake)

# The only tests that a build may leave out.
if(STEPPE_SANITIZE)
  # A sanitizer's allocator stays locked in the child if another thread was in it.
  list(APPEND left_out Threads.AForkedChildGetsWholeSteps)
endif()
if(STEPPE_SANITIZE STREQUAL "thread")
  # ThreadSanitizer ends a forked child that starts a thread.
  list(APPEND left_out *.WorksInAForkedChild)
endif()

function(add_test_program name)
  set(patterns ${ARGN})
  list(TRANSFORM patterns APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE steppe steppe_test_support steppe_warnings GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE STEPPE_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
  # The tests' own code gains nothing from optimisation, and compiles much faster without.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${STEPPE_UNITY} UNITY_BUILD_BATCH_SIZE 6)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  # A hang fails by name, and so does a test that is skipped or disabled, or a program with none.
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
    FAIL_REGULAR_EXPRESSION "  SKIPPED ;YOU HAVE [0-9]+ DISABLED;  PASSED  . 0 tests")
  if(left_out)
    list(JOIN left_out ":" filter)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT GTEST_FILTER=-${filter})
  endif()
endfunction()

add_library(steppe_test_support STATIC support/allocations.cpp support/arrays.cpp support/data.cpp)
target_include_directories(steppe_test_support PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(steppe_test_support PRIVATE steppe steppe_warnings GTest::gtest)
target_compile_options(steppe_test_support PRIVATE $<$<NOT:$<BOOL:${STEPPE_SANITIZE}>>:-O1>)

if(STEPPE_SANITIZE STREQUAL "thread")
  # Those that have threads to race. The random programs cover the kernels.
  add_test_program(thread_tests runtime train mcmc)
  return()
endif()
add_test_program(kernel_tests cpu)
add_test_program(engine_tests graph ops autodiff compile runtime gpu mcmc)
add_test_program(export_tests export)
add_test_program(train_tests train)
