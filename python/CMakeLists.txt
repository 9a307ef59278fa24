# The extension module, and an importable package: PYTHONPATH=<build folder>/python.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
lisse_require(Python_Development.Module_FOUND "Python 3.11 or later, with its headers" python3-dev)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND OR NOT Python_NumPy_FOUND)
  message(FATAL_ERROR "Lisse needs nanobind and NumPy: ${Python_EXECUTABLE} -m pip install nanobind numpy ml_dtypes")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/lisse)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP PROTECT_STACK)
# Most of this code only passes arguments on, and -O1 compiles it in half the time. The rest is on every call's path.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bindings/*.cpp)
set(hot bindings/array.cpp bindings/jit.cpp bindings/tree.cpp)
list(REMOVE_ITEM sources ${hot})
lisse_add_units(_core hot SOURCES ${hot})
lisse_add_units(_core glue SOURCES ${sources} OPTIONS $<$<CONFIG:Release>:-O1>)
target_include_directories(_core PRIVATE bindings)
target_link_libraries(_core PRIVATE lisse lisse_internal Python::NumPy)
add_dependencies(_core lisse_runtime)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN")
# SmallVector moves its whole storage, used or not.
target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_options(nanobind-static-ps PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_definitions(_core PRIVATE LISSE_VERSION="${PROJECT_VERSION}" $<$<CONFIG:Release>:NDEBUG>)

# Links, so that an edit to a .py file needs no build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lisse lisse/*)
list(REMOVE_ITEM entries __pycache__)
file(GLOB old_entries ${package}/*)
foreach(entry IN LISTS old_entries)
  if(IS_SYMLINK ${entry})
    file(REMOVE ${entry})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lisse/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

add_custom_command(
  OUTPUT ${package}/_core/__init__.pyi
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS _core write_stubs.py)
add_custom_target(stubs DEPENDS ${package}/_core/__init__.pyi)

if(SKBUILD)
  install(TARGETS _core lisse LIBRARY DESTINATION lisse COMPONENT python NAMELINK_SKIP)
  install(TARGETS lisse_runtime ARCHIVE DESTINATION lisse COMPONENT python)
  install(DIRECTORY ${package}/_core DESTINATION lisse COMPONENT python)
else()
  # The entry point of pyproject.toml, so that torch.compile finds its back end in a build folder too.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/lisse_build.dist-info)
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: lisse-build\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nlisse = lisse.torch:backend\n")
endif()
