add_executable(sweep sweep.cpp)
# The loop that measures the peak must use this processor's widest fused multiply-add.
target_compile_options(sweep PRIVATE -Wall -Wextra -march=native -ffp-contract=fast)
target_link_libraries(sweep PRIVATE lisse::lisse Threads::Threads ${CMAKE_DL_LIBS})
