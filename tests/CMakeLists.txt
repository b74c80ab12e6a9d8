add_subdirectory(sim)
add_subdirectory(torch)
add_subdirectory(unit)
add_subdirectory(e2e)
