# A user's project, which tools/check_install.sh builds against an installed Lisse, or with Lisse as a part of it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(FETCHCONTENT_SOURCE_DIR_LISSE)
  include(FetchContent)
  FetchContent_Declare(lisse SOURCE_DIR ${FETCHCONTENT_SOURCE_DIR_LISSE})
  FetchContent_MakeAvailable(lisse)
else()
  find_package(lisse 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE lisse::lisse)
