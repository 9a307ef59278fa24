add_executable(fashion_mnist fashion_mnist.cpp)
target_compile_options(fashion_mnist PRIVATE -Wall -Wextra)
target_link_libraries(fashion_mnist PRIVATE lisse::lisse)

add_executable(custom_operation custom_operation.cpp)
target_compile_options(custom_operation PRIVATE -Wall -Wextra -O0)
target_link_libraries(custom_operation PRIVATE lisse::lisse)
# W' = W / (x (1 + W)), and W'' = -W^2 (W + 2) / (x^2 (1 + W)^3), at x = 0 and x = e.
add_test(NAME custom_operation COMMAND custom_operation)
string(CONCAT expected "W: 0.0000 1.0000\nW': 1.0000 0.1839\nW'': -2.0000 -0.0508\n"
       "echo: 1.0000 0.5000 0.2500 0.0000 4.0000 2.0000\ngradient: 1.7500 1.5000 1.0000 1.7500 1.5000 1.0000\n")
set_tests_properties(custom_operation PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")

# Their time is spent in generated code, and unoptimised they build several times faster.
foreach(name cnn gpt)
  add_executable(${name} ${name}.cpp)
  target_compile_options(${name} PRIVATE -Wall -Wextra -O0)
  target_link_libraries(${name} PRIVATE lisse::lisse)
endforeach()

add_executable(processes processes.cpp)
target_compile_options(processes PRIVATE -Wall -Wextra -O0)
target_link_libraries(processes PRIVATE lisse::lisse)
find_program(LISSE_MPIRUN mpirun)
if(LISSE_MPIRUN)
  add_test(NAME processes COMMAND ${LISSE_MPIRUN} --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo
                                  --mca btl_tcp_if_include lo -n 3 $<TARGET_FILE:processes>)
  set_tests_properties(processes PROPERTIES PASS_REGULAR_EXPRESSION "^.192. points: y = 3.000 x . 2.000\n$")
endif()
