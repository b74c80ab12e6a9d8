add_subdirectory(workload)

# All that this tier needs apart from vramtap itself.
add_custom_target(torch_tier)
add_dependencies(torch_tier sim_cuda sim_nvml sim_cudart torch_interpreter torch_launcher)
