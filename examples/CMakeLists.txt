add_executable(fashion_mnist fashion_mnist.cpp)
target_compile_options(fashion_mnist PRIVATE -Wall -Wextra)
target_link_libraries(fashion_mnist PRIVATE lisse::lisse)
