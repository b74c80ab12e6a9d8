find_package(nlohmann_json REQUIRED)

add_library(vramtap_render STATIC advice.cpp explanation.cpp json.cpp names.cpp oom_advice.cpp
  status.cpp text.cpp words.cpp)
vramtap_compile_together(vramtap_render)
vramtap_publish_headers(vramtap_render PUBLIC)
target_link_libraries(vramtap_render PUBLIC vramtap_analysis
                                     PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
