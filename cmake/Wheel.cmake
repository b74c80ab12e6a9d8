# Runs at install time for a wheel, after Bundle.cmake, whose variables it uses.
function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run("${strip}" --strip-debug ${bundled})
run("${python}" "${CMAKE_CURRENT_LIST_DIR}/../scripts/licences.py" "${CMAKE_INSTALL_PREFIX}/licences"
    ${libraries} ${needed} "${libunwind}" ${compiled_in})

# conda's compiler adds its own folder to the search path of all that it links.
run("${patchelf}" --force-rpath --set-rpath "$ORIGIN" "${folder}/vramtap-collector")
run("${patchelf}" --force-rpath --set-rpath "$ORIGIN/../lib/vramtap" "${folder}/../../bin/vramtap")
foreach(file ../libvramtap.so vramtap-guard dry/libcuda.so.1 dry/libnvidia-ml.so.1)
  run("${patchelf}" --remove-rpath "${folder}/${file}")
endforeach()
foreach(file dry/libcuda.so dry/libvramtap-null.so)
  run("${patchelf}" --force-rpath --set-rpath "$ORIGIN" "${folder}/${file}")
endforeach()
