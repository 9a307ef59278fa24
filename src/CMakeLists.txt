# What Lisse's own code is compiled with, the Python bindings included.
add_library(lisse_internal INTERFACE)
target_include_directories(lisse_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(lisse_internal INTERFACE LISSE_INTERNAL)
target_compile_options(lisse_internal INTERFACE -Wall -Wextra -fno-semantic-interposition -fvisibility-inlines-hidden)
# g++ takes the sources of a unit for headers, where a member of a type in an unnamed namespace would be a mistake.
target_compile_options(lisse_internal INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Clang 19 reports libstdc++ 12's own use of a deprecated function, in std::stable_sort.
target_compile_options(lisse_internal INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
target_link_libraries(lisse_internal INTERFACE fmt::fmt)

add_library(lisse SHARED)
add_library(lisse::lisse ALIAS lisse)
target_compile_features(lisse PUBLIC cxx_std_20)
target_include_directories(lisse PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(lisse SYSTEM PRIVATE ${LISSE_LLVM_INCLUDE} ${LISSE_XXHASH_INCLUDE} ${LISSE_KISSFFT_INCLUDE}
                                                ${LISSE_JSON_INCLUDE} ${LISSE_PROTOBUF_INCLUDE})
target_link_libraries(lisse PRIVATE $<BUILD_INTERFACE:lisse_internal> ${LISSE_LLVM_LIBRARY} ${LISSE_XXHASH_LIBRARY}
                                    ${LISSE_PROTOBUF_LIBRARY} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(lisse PRIVATE -Wl,-Bsymbolic-functions)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^standalone/")
# Moves the sources whose names start with the pattern into `taken`.
macro(take pattern)
  set(taken ${sources})
  list(FILTER taken INCLUDE REGEX "^(${pattern})")
  list(FILTER sources EXCLUDE REGEX "^(${pattern})")
endmacro()

# An object each, so that a standalone library takes only those that it needs.
take("runtime/[a-z]+/")
target_sources(lisse PRIVATE ${taken})
set_source_files_properties(${taken} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
take("base/|runtime/|compiler/cpu/build_id.cpp|fft/rows.cpp")
target_sources(lisse PRIVATE ${taken})
# Else every complex product in a Fourier transform is checked for a NaN that might have been an infinity.
set_source_files_properties(fft/rows.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)
# These loop over weights and logits.
take("(nn/quantizer|generate/sampler|generate/cache).cpp")
lisse_add_units(lisse loops SOURCES ${taken} OPTIONS $<$<CONFIG:Release>:-O3>)
# These are on the path of every call or of every new shape, or loop over data.
string(JOIN "|" hot "jit/|io/|ir/(array|trace|primitive|graph|stage|dim_rule).cpp|primitives/(arithmetic|sort).cpp"
       "linalg/lapack.cpp|loops/(builder|affine|kernel).cpp|compiler/simplify/(rewrite|cleanup).cpp")
take("${hot}")
lisse_add_units(lisse hot SOURCES ${taken})
# The rest only put graphs or kernels together, and -O1 compiles them a third faster.
lisse_add_units(lisse builders SOURCES ${sources} OPTIONS $<$<CONFIG:Release>:-O1>)

# Clang spells one name in the system's libfmt differently from the g++ that built it, so it gets its own copy.
target_sources(lisse PRIVATE $<$<CXX_COMPILER_ID:Clang>:standalone/fmt.cpp>)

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
