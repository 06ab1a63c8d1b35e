# Built against an installed steppe by `python -m bench cpp`.
cmake_minimum_required(VERSION 3.20)
project(steppe_benchmarks LANGUAGES CXX)

find_package(steppe REQUIRED)

foreach(benchmark latency lstm)
  add_executable(${benchmark} ${benchmark}.cpp)
  target_link_libraries(${benchmark} PRIVATE steppe::steppe)
endforeach()
