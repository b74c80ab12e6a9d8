cmake_minimum_required(VERSION 3.22)
project(vramtap VERSION 0.2.0 LANGUAGES C CXX ASM)

option(VRAMTAP_TESTS "Build the tests and the simulated driver" ON)
option(VRAMTAP_WERROR "Treat compiler warnings as errors" OFF)
option(VRAMTAP_PORTABLE "Link the C++ runtime statically, as scripts/wheel.sh does" OFF)
option(VRAMTAP_SANITIZE "Build only the collector, the command and the fuzzers, with sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(VRAMTAP_WERROR)
  add_compile_options(-Werror)
endif()

include(cmake/Dependencies.cmake)
include(cmake/CudaHeaders.cmake)
include(cmake/Layers.cmake)

if(VRAMTAP_SANITIZE)
  # These come after the build type's. Optimising would take longer than the short runs that follow.
  add_compile_options(-O0 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link
                      -fno-sanitize-recover=all
                      "-fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/unguided.txt")
  # Clang finds deprecated calls inside libstdc++ 12.
  add_compile_options(-Wno-deprecated-declarations)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(proto/ring)
add_subdirectory(proto/trace)
add_subdirectory(collector)
add_subdirectory(tools)

# A sanitizer's runtime has to be loaded first, so the preloaded library cannot have one.
if(VRAMTAP_SANITIZE)
  add_subdirectory(tests/fuzz)
  return()
endif()

add_subdirectory(interpose)
include(cmake/Install.cmake)

if(VRAMTAP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
