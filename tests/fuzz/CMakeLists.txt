set(sources census_fuzzer.cpp commands.cpp harness.cpp main.cpp python_code_fuzzer.cpp
  ring_fuzzer.cpp snapshot_fuzzer.cpp trace_fuzzer.cpp wire.cpp)

add_library(sanitizer_options OBJECT EXCLUDE_FROM_ALL sanitizer_options.cpp)
target_compile_definitions(sanitizer_options PRIVATE VRAMTAP_REPORTS="${CMAKE_BINARY_DIR}/reports")

if(VRAMTAP_SANITIZE)
  # One program for all targets, since each link of the sanitized libraries takes seconds.
  add_executable(fuzzer ${sources})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(vramtap PRIVATE sanitizer_options)
  target_link_libraries(vramtap-collector PRIVATE sanitizer_options)
else()
  # Never built: it puts the sources where clang-tidy finds them.
  add_library(fuzzer OBJECT EXCLUDE_FROM_ALL ${sources})
endif()
vramtap_compile_together(fuzzer)
target_link_libraries(fuzzer PRIVATE vramtap_collecting vramtap_output PkgConfig::zstd)
