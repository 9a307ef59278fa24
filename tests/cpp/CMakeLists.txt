find_package(GTest QUIET)
lisse_require(GTest_FOUND "GoogleTest for its tests" "libgtest-dev libgmock-dev")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lisse_tests ${sources})
target_include_directories(lisse_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
# The tests spend their time in the library, and unoptimised they build several times faster.
target_compile_options(lisse_tests PRIVATE -Wall -Wextra -O0)
set_source_files_properties(save_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            LISSE_FUZZ_CORPUS="${PROJECT_SOURCE_DIR}/tests/fuzz/corpus")
set_source_files_properties(onnx_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            LISSE_ONNX_CORPUS="${PROJECT_SOURCE_DIR}/tests/fuzz/onnx_corpus")
target_link_libraries(lisse_tests PRIVATE lisse fmt::fmt GTest::gtest_main)
add_test(NAME lisse_tests COMMAND lisse_tests)
set_source_files_properties(targets_test.cpp PROPERTIES COMPILE_OPTIONS "-isystem;${LISSE_LLVM_INCLUDE}")
set_source_files_properties(export_test.cpp PROPERTIES COMPILE_DEFINITIONS LISSE_TESTS="${PROJECT_SOURCE_DIR}/tests")
