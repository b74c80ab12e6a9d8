add_library(vramtap_analysis STATIC catalog.cpp origin.cpp report.cpp run.cpp sites.cpp trace.cpp)
vramtap_publish_headers(vramtap_analysis PUBLIC)
target_link_libraries(vramtap_analysis PUBLIC vramtap_trace PRIVATE vramtap_ledger fmt::fmt)
