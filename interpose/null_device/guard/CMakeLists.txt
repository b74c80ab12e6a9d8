add_executable(vramtap-guard
  files.cpp
  filter.cpp
  kept_paths.cpp
  main.cpp
  overlay.cpp
  resolve.cpp
  rules.cpp
  summary.cpp
  tracee.cpp
  tracer.cpp)
vramtap_publish_headers(vramtap-guard PRIVATE)
vramtap_compile_together(vramtap-guard)
target_link_options(vramtap-guard PRIVATE -static-libstdc++ -static-libgcc)
target_link_libraries(vramtap-guard PRIVATE vramtap_ring)
