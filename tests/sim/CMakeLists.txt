# The simulated driver, its NVML, and a program that calls either driver. None is ever installed.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/sim")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/sim")

add_library(sim_machine STATIC machine/settings.cpp machine/usage_table.cpp)
target_include_directories(sim_machine PUBLIC .)

function(add_simulated_library target name exports)
  add_library(${target} SHARED ${ARGN})
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/${exports}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LINK_DEPENDS ${exports})
  target_link_libraries(${target} PUBLIC cuda_headers PRIVATE sim_machine Threads::Threads)
  # -Bsymbolic: cuGetProcAddress must give the driver's own functions, never a preloaded one's.
  target_link_options(${target} PRIVATE
    "LINKER:-Bsymbolic,-z,defs,-z,nodelete,--version-script=${exports}")
endfunction()

add_simulated_library(sim_cuda cuda driver/exports.map
  driver/address_space.cpp
  driver/arrays.cpp
  driver/charge.cpp
  driver/contexts.cpp
  driver/device_memory.cpp
  driver/devices.cpp
  driver/dispatch.cpp
  driver/exports.cpp
  driver/graphs.cpp
  driver/host_memory.cpp
  driver/pointers.cpp
  driver/pools.cpp
  driver/resolver.cpp
  driver/sharing.cpp
  driver/streams.cpp
  driver/virtual_memory.cpp)
add_simulated_library(sim_nvml nvidia-ml nvml/exports.map nvml/nvml.cpp)

add_library(sim_shell_commands OBJECT
  shell/command.cpp
  shell/context_commands.cpp
  shell/flow_commands.cpp
  shell/io.cpp
  shell/main.cpp
  shell/mapping_commands.cpp
  shell/memory_commands.cpp
  shell/names.cpp
  shell/process_commands.cpp
  shell/stream_commands.cpp)
target_include_directories(sim_shell_commands PUBLIC .)
target_link_libraries(sim_shell_commands PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
# A tail call would take the command's own function out of the stacks that tests look at.
target_compile_options(sim_shell_commands PUBLIC -g -fno-optimize-sibling-calls)

add_executable(sim_shell shell/route_loaded.cpp)
target_link_libraries(sim_shell PRIVATE sim_shell_commands)
set_target_properties(sim_shell PROPERTIES OUTPUT_NAME cuda-shell)

# No RPATH: as for cuda-shell, LD_LIBRARY_PATH chooses between the simulated and a real driver.
add_executable(sim_shell_linked shell/route_linked.cpp)
target_link_libraries(sim_shell_linked PRIVATE sim_shell_commands sim_cuda)
set_target_properties(sim_shell_linked PROPERTIES OUTPUT_NAME cuda-shell-linked SKIP_BUILD_RPATH ON)

vramtap_compile_together(sim_cuda sim_machine sim_shell_commands)
