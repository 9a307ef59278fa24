# A user's project, built against an installed Lisse by tools/check_install.sh.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(lisse 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE lisse::lisse)
