find_package(GTest QUIET)
lisse_require(GTest_FOUND "GoogleTest for its tests" "libgtest-dev libgmock-dev")

add_executable(lisse_tests)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
# These read files of the checkout. Its path would keep clones from sharing any other object.
set(readers export_test.cpp onnx_test.cpp save_test.cpp)
list(REMOVE_ITEM sources ${readers})
lisse_add_units(lisse_tests tests SOURCES ${sources})
lisse_add_units(lisse_tests readers SOURCES ${readers} OPTIONS -DLISSE_TESTS="${PROJECT_SOURCE_DIR}/tests")
target_include_directories(lisse_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(lisse_tests SYSTEM PRIVATE ${LISSE_LLVM_INCLUDE})
# The tests spend their time in the library, and unoptimised they build several times faster.
target_compile_options(lisse_tests PRIVATE -Wall -Wextra -O0)
target_link_libraries(lisse_tests PRIVATE lisse fmt::fmt GTest::gtest_main)
add_test(NAME lisse_tests COMMAND lisse_tests)
