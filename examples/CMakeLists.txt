# The simulated driver serves as the stub to link with, so that no toolkit is needed. With no RPATH
# the program then finds the real driver, unless LD_LIBRARY_PATH leads to the simulated one.
add_executable(example_training training.c)
target_link_libraries(example_training PRIVATE sim_cuda)
target_compile_options(example_training PRIVATE -O0 -g)
set_target_properties(example_training PROPERTIES OUTPUT_NAME training SKIP_BUILD_RPATH ON)
