# The null device. A dry run loads it from lib/vramtap/dry, and the tests' simulated driver is built
# from the same parts.
add_subdirectory(guard)

add_library(null_headers INTERFACE)
vramtap_publish_headers(null_headers INTERFACE)
target_link_libraries(null_headers INTERFACE vramtap_ring cuda_headers)

add_library(cudart_headers INTERFACE)
target_include_directories(cudart_headers SYSTEM INTERFACE runtime/include)
target_link_libraries(cudart_headers INTERFACE cuda_headers)

# Writes FUNCTION(name) for each function that a header declares, and for each later form of it.
function(null_device_list_functions header prefix)
  get_target_property(folder cuda_headers INTERFACE_INCLUDE_DIRECTORIES)
  file(READ "${folder}/${header}.h" text)
  set(name "${prefix}[A-Z][A-Za-z0-9]*")
  string(REGEX MATCHALL "(CUDAAPI|DECLDIR)[ \n]+${name}(_v[0-9])?|${name}_v[0-9]" names "${text}")
  list(TRANSFORM names REPLACE "^[A-Z]+[ \n]+" "")
  list(REMOVE_DUPLICATES names)
  list(JOIN names ")\nFUNCTION(" rows)
  file(CONFIGURE OUTPUT "generated/${header}_functions.def" CONTENT "FUNCTION(${rows})\n")
endfunction()
null_device_list_functions(cuda cu)
null_device_list_functions(nvml nvml)
include_directories("${CMAKE_CURRENT_BINARY_DIR}/generated")

add_library(null_machine STATIC machine/usage_table.cpp)
target_link_libraries(null_machine PUBLIC null_headers Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(null_driver OBJECT ${sources})
target_link_libraries(null_driver PUBLIC null_machine)

add_library(null_nvml OBJECT nvml/nvml.cpp nvml/unsupported.cpp)
target_link_libraries(null_nvml PUBLIC null_machine)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(null_runtime OBJECT ${sources})
target_link_libraries(null_runtime PUBLIC null_machine cudart_headers)

function(null_device_add_library target file exports)
  add_library(${target} SHARED ${ARGN})
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${exports}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} LINK_DEPENDS "${exports}")
  # -Bsymbolic: cuGetProcAddress must give the driver's own functions, never a preloaded one's.
  target_link_options(${target} PRIVATE
    "LINKER:-Bsymbolic,-z,defs,-z,nodelete,--version-script=${exports}")
endfunction()

# Further arguments are the sources that define machine/settings.h and driver/variant.h.
function(null_device_add_driver target)
  null_device_add_library(${target} cuda driver/exports.map ${ARGN})
  target_link_libraries(${target} PRIVATE null_driver PUBLIC cuda_headers)
endfunction()

function(null_device_add_nvml target)
  null_device_add_library(${target} nvidia-ml nvml/exports.map ${ARGN})
  target_link_libraries(${target} PRIVATE null_nvml PUBLIC cuda_headers)
endfunction()

add_library(dry_settings OBJECT dry/settings.cpp)
target_link_libraries(dry_settings PUBLIC null_headers)

null_device_add_driver(dry_cuda dry/driver.cpp dry/missing_from_driver.cpp)
null_device_add_nvml(dry_nvml $<TARGET_OBJECTS:dry_settings>)
target_link_libraries(dry_cuda PRIVATE dry_settings)
# A wheel cannot hold the links that SOVERSION would make.
set_target_properties(dry_cuda dry_nvml PROPERTIES SUFFIX .so.1)

file(GLOB sources CONFIGURE_DEPENDS libraries/*.cpp)
null_device_add_library(dry_runtime vramtap-null dry/exports.map
  ${sources} dry/accumulators.cpp dry/blocks.cpp dry/python.cpp)
target_link_libraries(dry_runtime PRIVATE null_runtime dry_settings)
# Tail calls would take a library's name out of the stacks of what it allocates.
target_compile_options(dry_runtime PRIVATE -fno-optimize-sibling-calls)

# Triton links to libcuda.so, which only has to lead to libcuda.so.1.
file(CONFIGURE OUTPUT generated/empty.c CONTENT "\n")
add_library(dry_cuda_link SHARED "${CMAKE_CURRENT_BINARY_DIR}/generated/empty.c")
set_target_properties(dry_cuda_link PROPERTIES OUTPUT_NAME cuda)

# Needing the driver puts it in the job's global scope, ahead of any real one.
foreach(target dry_runtime dry_cuda_link)
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed dry_cuda -Wl,--as-needed)
endforeach()
foreach(target dry_cuda dry_nvml dry_runtime)
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
endforeach()
set_target_properties(dry_runtime dry_cuda_link PROPERTIES INSTALL_RPATH "$ORIGIN")

vramtap_compile_together(null_driver null_runtime dry_runtime)
set_source_files_properties(libraries/stubs.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_custom_target(dry_run)
add_dependencies(dry_run dry_cuda dry_cuda_link dry_nvml dry_runtime vramtap-guard)
install(TARGETS dry_cuda dry_cuda_link dry_nvml dry_runtime DESTINATION lib/vramtap/dry)
install(TARGETS vramtap-guard DESTINATION lib/vramtap)
install(DIRECTORY python DESTINATION lib/vramtap/dry PATTERN __pycache__ EXCLUDE)
