# Headers are included by their path from the repository's root, but the root is on no include path.
# A target sees only its own folder and those of the targets that it links, so an include that goes
# the wrong way fails to compile.
function(vramtap_publish_headers target scope)
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(root "${PROJECT_BINARY_DIR}/layers/${target}")
  get_filename_component(parent "${root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${folder}" SYMBOLIC)
  target_include_directories(${target} ${scope} "${root}")
endfunction()

# Most of the time of compiling or linting a source goes into the headers of protobuf and the standard
# library, so a target's sources share one pass. Names in their unnamed namespaces must differ.
function(vramtap_compile_together)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
endfunction()

# A static library of all the sources in this folder and below, so that a new file needs no row here.
# Further arguments are more sources.
function(vramtap_add_folder target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} STATIC ${sources} ${ARGN})
  vramtap_compile_together(${target})
  vramtap_publish_headers(${target} PUBLIC)
endfunction()

# Generates the header `<folder>.gen.h`. It includes each header of `folder`, and defines `alias` as
# a std::variant of their structs: late_free.h must define LateFree.
function(vramtap_list_structs target folder alias)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ${folder}/*.h)
  set(includes "")
  set(structs "")
  foreach(header IN LISTS headers)
    string(APPEND includes "#include \"${header}\"\n")
    string(APPEND structs ", ")
    get_filename_component(name "${header}" NAME_WE)
    string(REPLACE _ ";" words "${name}")
    foreach(word IN LISTS words)
      string(REGEX MATCH "^(.)(.*)" ignored "${word}")
      string(TOUPPER "${CMAKE_MATCH_1}" initial)
      string(APPEND structs "${initial}${CMAKE_MATCH_2}")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT "generated/${folder}.gen.h" CONTENT "#pragma once
#include <variant>
${includes}namespace vramtap::tools {
template <class... Others>
using ${alias} = std::variant<Others...${structs}>;
}
")
  target_include_directories(${target} PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/generated")
endfunction()
