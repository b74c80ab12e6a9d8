add_library(vramtap_preload SHARED
  census/census.cpp
  census/cxx_classes.cpp
  census/graph.cpp
  census/jax_objects.cpp
  census/python_names.cpp
  census/python_objects.cpp
  census/python_threads.cpp
  census/pytorch_objects.cpp
  census/result.cpp
  census/safe_memory.cpp
  census/walk.cpp
  cuda/allocations.cpp
  cuda/arrays.cpp
  cuda/contexts.cpp
  cuda/cuda_pools.cpp
  cuda/entry_points.cpp
  cuda/graphs.cpp
  cuda/lookup.cpp
  cuda/observation.cpp
  cuda/overhead.cpp
  cuda/queries.cpp
  cuda/stream_ordered.cpp
  cuda/virtual_memory.cpp
  loader/dlsym.cpp
  loader/exports.cpp
  loader/library.cpp
  loader/local_symbols.cpp
  policy/limit.cpp
  policy/policy.cpp
  policy/spill.cpp
  pools/adapters.cpp
  pools/bfc.cpp
  pools/cupy.cpp
  pools/custom.cpp
  pools/cython.cpp
  pools/guest.cpp
  pools/pjrt.cpp
  pools/pytorch.cpp
  pools/pytorch_autograd.cpp
  pools/pytorch_rejections.cpp
  pools/pytorch_settings.cpp
  pools/pytorch_tensors.cpp
  pools/pytorch_tracker.cpp
  process/asan_options.cpp
  process/dry_facts.cpp
  process/exit.cpp
  process/per_process.cpp
  process/questions.cpp
  process/recording.cpp
  process/settings.cpp
  process/spawn.cpp
  process/system.cpp
  process/x86_64.S
  stacks/capture.cpp
  stacks/mappings.cpp
  stacks/memo.cpp
  stacks/modules.cpp
  stacks/native.cpp
  stacks/python.cpp
  stacks/python_gc.cpp
  stacks/scope.cpp
  stacks/step_rules.cpp
  stacks/walk_cache.cpp
  uses/copies.cpp
  uses/kernels.cpp
  uses/launches.cpp
  uses/watch.cpp)
vramtap_publish_headers(vramtap_preload PRIVATE)
# As one unit, so that the path of an allocation is inlined across files.
vramtap_compile_together(vramtap_preload)
set_target_properties(vramtap_preload PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_target_properties(vramtap_preload PROPERTIES
  OUTPUT_NAME vramtap
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_include_directories(vramtap_preload PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_include_directories(vramtap_preload SYSTEM PRIVATE "${LIBUNWIND_INCLUDE}")
target_compile_options(vramtap_preload PRIVATE
  # The job's exceptions pass through these frames, and must find nothing to run in them.
  -fno-exceptions -fasynchronous-unwind-tables -fno-rtti
  # Other models allocate on a thread's first access.
  -ftls-model=initial-exec
  # A call into libc then touches one page fewer.
  -fno-plt
  # A prefetch then takes the line from the collector's core. Processors without it ignore it.
  -mprfchw)
target_link_options(vramtap_preload PRIVATE
  -static-libstdc++ -static-libgcc
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:--as-needed,--no-undefined,-Bsymbolic,-z,now,-z,nodelete)
target_link_libraries(vramtap_preload PRIVATE vramtap_ring cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS})

add_subdirectory(null_device)
