# What Lisse's own code is compiled with, the Python bindings included.
add_library(lisse_internal INTERFACE)
target_include_directories(lisse_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(lisse_internal INTERFACE LISSE_INTERNAL)
target_compile_options(lisse_internal INTERFACE -Wall -Wextra -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_libraries(lisse_internal INTERFACE fmt::fmt)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/standalone/[a-z_]+.cpp$")
add_library(lisse SHARED ${sources})
add_library(lisse::lisse ALIAS lisse)
target_compile_features(lisse PUBLIC cxx_std_20)
target_include_directories(lisse PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(lisse SYSTEM PRIVATE ${LISSE_LLVM_INCLUDE} ${LISSE_XXHASH_INCLUDE} ${LISSE_KISSFFT_INCLUDE}
                                                ${LISSE_JSON_INCLUDE} ${LISSE_PROTOBUF_INCLUDE})
target_link_libraries(lisse PRIVATE $<BUILD_INTERFACE:lisse_internal> ${LISSE_LLVM_LIBRARY} ${LISSE_XXHASH_LIBRARY}
                                    ${LISSE_PROTOBUF_LIBRARY} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(lisse PRIVATE -Wl,-Bsymbolic-functions)
# Most sources only put graphs or kernels together, and -O1 compiles them a third faster. These others are on the path
# of every call, or loop over data.
set(builders ${sources})
list(FILTER builders EXCLUDE REGEX "/src/(base|runtime|jit|io)/[a-z_]+.cpp$")
list(FILTER builders EXCLUDE REGEX "/(ir/(array|trace|primitive)|primitives/(arithmetic|sort)|lapack|fft/rows).cpp$")
# And these are on the path of every new shape.
list(FILTER builders EXCLUDE REGEX "/(ir/(graph|stage|dim_rule)|loops/(builder|affine|kernel)|simplify/(rewrite|cleanup)).cpp$")
set_source_files_properties(${builders} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
# These loop over weights and logits.
set_source_files_properties(nn/quantizer.cpp generate/sampler.cpp generate/cache.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Else every complex product in a Fourier transform is checked for a NaN that might have been an infinity.
set_source_files_properties(fft/rows.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)

# What compile_to links into a library. It is found beside liblisse, and shares that library's objects.
file(GLOB standalone CONFIGURE_DEPENDS standalone/*.cpp)
add_library(lisse_runtime STATIC ${standalone} "$<FILTER:$<TARGET_OBJECTS:lisse>,INCLUDE,lisse.dir/(./)?(base|runtime)/>")
set_target_properties(lisse_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(lisse_runtime SYSTEM PRIVATE ${LISSE_XXHASH_INCLUDE})
target_link_libraries(lisse_runtime PRIVATE lisse_internal)
target_compile_options(lisse_runtime PRIVATE $<$<CONFIG:Release>:-O1>)

# Cached kernels are keyed on the code that generates them, so that a new build never loads an old one.
file(GLOB generators CONFIGURE_DEPENDS compiler/cpu/* loops/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generators})
set(digests "")
foreach(generator IN LISTS generators)
  file(SHA1 ${generator} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 generator_digest "${digests}")
set_source_files_properties(compiler/cpu/build_id.cpp PROPERTIES COMPILE_DEFINITIONS
                                                                 LISSE_GENERATOR_DIGEST="${generator_digest}")
