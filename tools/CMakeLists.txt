# Each folder may use only those before it.
foreach(folder load attribute predict diagnose report compare output cli)
  add_subdirectory(${folder})
endforeach()

# These handle no events, so optimising them fully would only slow the build.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT VRAMTAP_SANITIZE)
  foreach(target vramtap_text vramtap_json vramtap)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()
endif()
