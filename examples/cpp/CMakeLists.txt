# A project of its own, which uses an installed steppe:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(steppe_examples LANGUAGES CXX)

find_package(steppe 0.1 REQUIRED)

foreach(example train_lstm sample_regression serve)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE steppe::steppe)
endforeach()
