# The parts of the workload that are the same for every PyTorch version. torch_workload.py adds
# binding.cpp and links them into a shared library.
set(output "${CMAKE_BINARY_DIR}/tests/torch")

add_library(torch_interpreter STATIC interpreter.cpp sites.cpp tally.cpp)
vramtap_compile_together(torch_interpreter)
# The tests look for these functions' names and lines in stacks.
target_compile_options(torch_interpreter PRIVATE -O0 -g)
set_target_properties(torch_interpreter PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${output}")

add_executable(torch_launcher launcher.cpp)
target_compile_options(torch_launcher PRIVATE -g)
target_link_libraries(torch_launcher PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(torch_launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${output}")

set(includes "$<TARGET_PROPERTY:cudart_headers,INTERFACE_INCLUDE_DIRECTORIES>")
file(GENERATE OUTPUT "${output}/toolchain.json" CONTENT
  "{\"compiler\": \"${CMAKE_CXX_COMPILER}\", \"includes\": [\"$<JOIN:${includes},\"$<COMMA> \">\"]}\n")
