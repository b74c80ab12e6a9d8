# The target `cuda_headers`: cuda.h and nvml.h, and no library. They come from a CUDA 13 toolkit, or
# from the folder that scripts/setup.sh fills with NVIDIA's PyPI packages.
function(vramtap_is_cuda_13 result folder)
  file(STRINGS "${folder}/cuda.h" line REGEX "^#define CUDA_VERSION [0-9]+")
  string(REGEX MATCH "[0-9]+$" version "${line}")
  if(NOT version GREATER_EQUAL 13000 OR NOT EXISTS "${folder}/nvml.h")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT VRAMTAP_CUDA_INCLUDE)
  foreach(folder "$ENV{CUDA_HOME}/include" /usr/local/cuda/include /usr/include)
    if(EXISTS "${folder}/cuda.h")
      set(usable TRUE)
      vramtap_is_cuda_13(usable "${folder}")
      if(usable)
        set(VRAMTAP_CUDA_INCLUDE "${folder}" CACHE PATH "Folder with cuda.h and nvml.h" FORCE)
        break()
      endif()
    endif()
  endforeach()
endif()
if(NOT EXISTS "${VRAMTAP_CUDA_INCLUDE}/cuda.h")
  message(FATAL_ERROR "No cuda.h and nvml.h of CUDA 13 or later. Run scripts/build.sh, which "
                      "fetches them, or pass -DVRAMTAP_CUDA_INCLUDE=FOLDER.")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE "${VRAMTAP_CUDA_INCLUDE}")
