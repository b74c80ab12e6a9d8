add_library(vramtap_card STATIC holders.cpp nvml.cpp)
vramtap_compile_together(vramtap_card)
vramtap_publish_headers(vramtap_card PUBLIC)
target_link_libraries(vramtap_card PUBLIC vramtap_trace PRIVATE cuda_headers ${CMAKE_DL_LIBS})
