protobuf_generate_cpp(generated_sources generated_headers viewers.proto)
vramtap_add_folder(vramtap_export ${generated_sources})
target_include_directories(vramtap_export SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(vramtap_export PUBLIC vramtap_text PRIVATE ZLIB::ZLIB)
