protobuf_generate_cpp(generated_sources generated_headers trace.proto)
add_library(vramtap_trace STATIC columns.cpp cxx_name.cpp limits.cpp output.cpp packing.cpp rank.cpp
  reader.cpp secret_words.cpp secrets.cpp size.cpp writer.cpp ${generated_sources})
vramtap_compile_together(vramtap_trace)
vramtap_publish_headers(vramtap_trace PUBLIC)
target_include_directories(vramtap_trace SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(vramtap_trace PUBLIC vramtap_ring protobuf::libprotobuf-lite
                                    PRIVATE PkgConfig::zstd)
