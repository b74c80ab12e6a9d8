# The target `cuda_headers`: cuda.h and nvml.h, and no library. They come from a CUDA 13 toolkit or
# from VRAMTAP_CUDA_INCLUDE, which scripts/build.sh points at NVIDIA's PyPI packages.
set(VRAMTAP_CUDA_INCLUDE "" CACHE PATH "Folder with cuda.h and nvml.h, if no toolkit has them")

# pip has installed those packages for the build, somewhere on the prefix path.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13/include OUTPUT_VARIABLE from_pip)

set(found "")
foreach(folder "$ENV{CUDA_HOME}/include" /usr/local/cuda/include "${VRAMTAP_CUDA_INCLUDE}" ${from_pip})
  if(NOT found AND EXISTS "${folder}/cuda.h" AND EXISTS "${folder}/nvml.h")
    file(STRINGS "${folder}/cuda.h" line REGEX "^#define CUDA_VERSION [0-9]+")
    string(REGEX MATCH "[0-9]+$" version "${line}")
    if(version GREATER_EQUAL 13000)
      set(found "${folder}")
    endif()
  endif()
endforeach()
if(NOT found)
  message(FATAL_ERROR "No cuda.h and nvml.h of CUDA 13 or later. Run scripts/build.sh, which "
                      "fetches them, or pass -DVRAMTAP_CUDA_INCLUDE=FOLDER.")
endif()

# pip puts them in a new folder each time, and ccache tells headers apart by their paths.
if(VRAMTAP_CCACHE)
  file(CREATE_LINK "${found}" "${PROJECT_BINARY_DIR}/cuda" SYMBOLIC)
  set(found "${PROJECT_BINARY_DIR}/cuda")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE "${found}")
