find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "steppe needs Python 3.11 or later, with its C headers. Install them, as with "
    "`apt install python3-dev` or `dnf install python3-devel`.")
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_engine NB_STATIC NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_engine PRIVATE steppe steppe_warnings)
target_include_directories(_engine PRIVATE ../src)
# Parsing nanobind takes longer than compiling most of these files.
set_target_properties(_engine PROPERTIES UNITY_BUILD ${STEPPE_UNITY} UNITY_BUILD_BATCH_SIZE 6)

# The stub generator imports the module from an empty package, as NumPy may not be installed yet.
set(package "${CMAKE_CURRENT_BINARY_DIR}/steppe")
file(CONFIGURE OUTPUT "${package}/__init__.py" CONTENT "")
file(CONFIGURE OUTPUT "${package}/typing.py" CONTENT "")
set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
nanobind_add_stub(steppe_python
  MODULE steppe._engine
  RECURSIVE
  OUTPUT_PATH "${package}"
  OUTPUT "${package}/_engine/__init__.pyi"
  PYTHON_PATH "${CMAKE_CURRENT_BINARY_DIR}"
  PATTERN_FILE "${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt"
  DEPENDS _engine)

if(SKBUILD)
  install(TARGETS _engine LIBRARY DESTINATION steppe)
  install(DIRECTORY "${package}/_engine" DESTINATION steppe)
  install(FILES steppe_keras.pth _steppe_keras_hook.py _steppe_keras_patches.py DESTINATION .)
endif()
