# The simulated driver, its NVML and runtime, and a program that calls any driver. None is installed.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/sim")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/sim")

add_library(sim_settings OBJECT settings.cpp)
target_link_libraries(sim_settings PRIVATE null_machine)

null_device_add_driver(sim_cuda driver.cpp work.cpp $<TARGET_OBJECTS:sim_settings>)
null_device_add_nvml(sim_nvml $<TARGET_OBJECTS:sim_settings>)
set_target_properties(sim_cuda sim_nvml PROPERTIES SOVERSION 1)

# The null device's runtime, under the soname of each CUDA release that a tested wheel was built for.
add_custom_target(sim_cudart)
foreach(release 11.0 12 13)
  # The real library's symbols have its soname as their version, and the wheels ask for that.
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/exports-${release}.map")
  file(CONFIGURE OUTPUT "${exports}"
    CONTENT "libcudart.so.${release} { global: cuda*; local: *; };\n")

  add_library(sim_cudart_${release} SHARED missing_from_runtime.cpp $<TARGET_OBJECTS:sim_settings>)
  target_link_libraries(sim_cudart_${release} PRIVATE null_runtime)
  target_link_options(sim_cudart_${release} PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(sim_cudart_${release} PROPERTIES OUTPUT_NAME cudart SUFFIX ".so.${release}")
  add_dependencies(sim_cudart sim_cudart_${release})
endforeach()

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
target_link_libraries(sim_shell_commands PUBLIC null_headers Threads::Threads ${CMAKE_DL_LIBS})
# A tail call would take the command's own function out of the stacks that tests look at.
target_compile_options(sim_shell_commands PUBLIC -g -fno-optimize-sibling-calls)

add_executable(sim_shell shell/route_loaded.cpp)
target_link_libraries(sim_shell PRIVATE sim_shell_commands)
set_target_properties(sim_shell PROPERTIES OUTPUT_NAME cuda-shell)

# No RPATH: as for cuda-shell, LD_LIBRARY_PATH chooses between the simulated and a real driver.
add_executable(sim_shell_linked shell/route_linked.cpp)
target_link_libraries(sim_shell_linked PRIVATE sim_shell_commands sim_cuda)
set_target_properties(sim_shell_linked PROPERTIES OUTPUT_NAME cuda-shell-linked SKIP_BUILD_RPATH ON)

vramtap_compile_together(sim_shell_commands)
