add_subdirectory(card)
add_subdirectory(ledger)

add_library(vramtap_collecting STATIC
  census/heap_graph.cpp
  census/kept_blocks.cpp
  census/module_tree.cpp
  census/paths.cpp
  census/retainer_finder.cpp
  census/roles.cpp
  census/routes.cpp
  dictionary.cpp
  disk_thread.cpp
  drain.cpp
  job.cpp
  job_stderr.cpp
  limit_responder.cpp
  recorder.cpp
  report_printer.cpp
  sampler.cpp
  symbols/elf_file.cpp
  symbols/names.cpp
  symbols/packages.cpp
  symbols/python_code.cpp
  symbols/resolver.cpp
  symbols/source_lines.cpp)
vramtap_compile_together(vramtap_collecting)
vramtap_publish_headers(vramtap_collecting PUBLIC)
target_compile_definitions(vramtap_collecting PRIVATE VRAMTAP_VERSION="${PROJECT_VERSION}")
target_link_libraries(vramtap_collecting
  PUBLIC vramtap_ledger vramtap_spdlog Threads::Threads
  PRIVATE PkgConfig::libdw vramtap_card)

add_executable(vramtap-collector main.cpp)
target_link_libraries(vramtap-collector PRIVATE vramtap_collecting)
