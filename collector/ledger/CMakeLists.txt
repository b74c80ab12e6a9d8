add_library(vramtap_ledger STATIC account.cpp ages.cpp blocks.cpp claims.cpp driver_memory.cpp
  failures.cpp keyframes.cpp lazy_snapshot.cpp ledger.cpp loops.cpp regions.cpp segments.cpp uses.cpp)
vramtap_compile_together(vramtap_ledger)
vramtap_publish_headers(vramtap_ledger PUBLIC)
target_link_libraries(vramtap_ledger PUBLIC vramtap_trace)
