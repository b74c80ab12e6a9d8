find_package(Catch2 REQUIRED)
include(Catch)

# These options come after the build type's. Tests are compiled for one short run.
add_compile_options(-O1)

add_library(unit_main STATIC main.cpp)
target_compile_options(unit_main PRIVATE -O0)
target_link_libraries(unit_main PUBLIC Catch2::Catch2)
if(TARGET Catch2::Catch2WithMain AND Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_link_libraries(unit_main PUBLIC Catch2::Catch2WithMain)
endif()

add_executable(unit_tests
  advice_test.cpp
  census_test.cpp
  changes_test.cpp
  diff_test.cpp
  findings_test.cpp
  host_room_test.cpp
  impossible_trace_test.cpp
  keyframe_test.cpp
  ledger_model_test.cpp
  ledger_test.cpp
  naive_books.cpp
  packing_test.cpp
  random_job.cpp
  secrets_test.cpp
  text_test.cpp
  trace_test.cpp
  uses_test.cpp)
vramtap_compile_together(unit_tests)
target_link_libraries(unit_tests PRIVATE unit_main vramtap_collecting vramtap_text)
target_compile_definitions(unit_tests PRIVATE "FIXTURES=\"${PROJECT_SOURCE_DIR}/tests/fixtures\"")
catch_discover_tests(unit_tests PROPERTIES TIMEOUT 300)

add_executable(ring_tests ring_test.cpp)
target_compile_options(ring_tests PRIVATE -fsanitize=thread -g1)
target_link_options(ring_tests PRIVATE -fsanitize=thread)
target_link_libraries(ring_tests PRIVATE unit_main vramtap_ring Threads::Threads)

# GCC's ThreadSanitizer cannot start where addresses have 32 random bits, as on Ubuntu 24.04.
# Containers may forbid turning that off.
execute_process(COMMAND setarch -R true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
set(launcher "")
if(refused EQUAL 0)
  set(launcher setarch -R)
endif()
add_test(NAME "the ring under ThreadSanitizer" COMMAND ${launcher} $<TARGET_FILE:ring_tests>)
set_tests_properties("the ring under ThreadSanitizer" PROPERTIES
  ENVIRONMENT TSAN_OPTIONS=halt_on_error=1
  TIMEOUT 300)
