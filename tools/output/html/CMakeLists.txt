# They share one scope, in this order.
set(scripts types words dom view summary timeline flame table map instant remedies report diff main)
list(TRANSFORM scripts REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/scripts/\\0.js")
set(script "${CMAKE_CURRENT_BINARY_DIR}/page.js")
set(style "${CMAKE_CURRENT_SOURCE_DIR}/page.css")
add_custom_command(OUTPUT "${script}" COMMAND "${CMAKE_COMMAND}" -E cat ${scripts} > "${script}"
                   DEPENDS ${scripts} VERBATIM)
set_source_files_properties(assets.S PROPERTIES
  COMPILE_DEFINITIONS "D3=\"${VRAMTAP_D3}\";SCRIPT=\"${script}\";STYLE=\"${style}\""
  OBJECT_DEPENDS "${VRAMTAP_D3};${script};${style}")

vramtap_add_folder(vramtap_html assets.S)
target_link_libraries(vramtap_html PUBLIC vramtap_json vramtap_export)
