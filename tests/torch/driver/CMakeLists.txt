# The simulated driver and NVML, linked again with the few symbols that only PyTorch insists on.
# It looks them up on each library's own handle, so no other library can supply them. They are
# weak, and give way if tests/sim defines them.
foreach(library cuda nvml)
  add_library(torch_sim_${library} SHARED extra_${library}.cpp $<TARGET_OBJECTS:sim_${library}>)
  target_link_libraries(torch_sim_${library} PRIVATE cuda_headers sim_machine Threads::Threads)
  target_link_options(torch_sim_${library} PRIVATE $<TARGET_PROPERTY:sim_${library},LINK_OPTIONS>)
  get_target_property(name sim_${library} OUTPUT_NAME)
  set_target_properties(torch_sim_${library} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/tests/torch")
endforeach()
