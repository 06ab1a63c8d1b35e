# Sets STEPPE_EIGEN_HEADERS, unless it is given: the system's Eigen, or else that of the Python
# package cmeel-eigen, which is a build requirement.
set(STEPPE_EIGEN_HEADERS "" CACHE PATH "The folder that holds Eigen/ and unsupported/")

if(NOT STEPPE_EIGEN_HEADERS)
  find_package(Eigen3 3.4 CONFIG QUIET)
  if(TARGET Eigen3::Eigen)
    get_target_property(STEPPE_EIGEN_HEADERS Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
  else()
    find_program(Python_EXECUTABLE NAMES python3 python)
    execute_process(COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix/include/eigen3'))"
      OUTPUT_VARIABLE STEPPE_EIGEN_HEADERS OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
endif()

if(NOT STEPPE_EIGEN_HEADERS)
  message(FATAL_ERROR "steppe needs Eigen 3.4: install libeigen3-dev, eigen3-devel or eigen, "
    "run `pip install cmeel-eigen`, or set STEPPE_EIGEN_HEADERS.")
endif()
