# libkiln_acl.so for AArch64, if Compute Library for it is installed, or unpacked under KILN_ACL_ROOT.
set(KILN_ACL_ROOT "" CACHE PATH "Where Debian's arm64 packages of Compute Library are unpacked")
install(FILES kiln_acl.cpp description.h DESTINATION tensorkiln/shims/acl)

set(multiarch aarch64-linux-gnu)
find_file(library libarm_compute.so PATHS ${KILN_ACL_ROOT}/usr/lib/${multiarch} /usr/lib/${multiarch} NO_DEFAULT_PATH NO_CACHE)
file(GLOB standard_library /usr/lib/gcc*/${multiarch}/*/libstdc++.so)
if(NOT library OR NOT standard_library)
  message(STATUS "Leaving out libkiln_acl.so, which needs libarm-compute-dev:arm64 and libstdc++-12-dev-arm64-cross")
  return()
endif()

cmake_path(GET library PARENT_PATH library_dir)
set(flags --target=${multiarch} -isystem ${library_dir}/../../include/${multiarch})
add_custom_command(
  OUTPUT kiln_acl.o
  COMMAND ${KILN_CLANGXX} ${flags} -std=c++17 -O2 -Wall -Wextra -fPIC -fvisibility=hidden
          -c ${CMAKE_CURRENT_SOURCE_DIR}/kiln_acl.cpp -o kiln_acl.o
  DEPENDS kiln_acl.cpp description.h
  COMMENT "Building kiln_acl.o for aarch64")

# The other arguments are flags.
function(kiln_link_shim folder)
  add_custom_command(
    OUTPUT ${folder}/libkiln_acl.so
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${KILN_CLANGXX} --target=${multiarch} -shared -s -fuse-ld=lld-${KILN_LLVM_VERSION} kiln_acl.o
            -o ${folder}/libkiln_acl.so -Wl,-soname,libkiln_acl.so ${ARGN} -L${library_dir} -larm_compute -larm_compute_core
    DEPENDS kiln_acl.o
    COMMENT "Linking libkiln_acl.so for aarch64")
endfunction()

# Under qemu, the build's own shim has to find an unpacked Compute Library by itself. The installed one names no folder.
if(NOT library_dir STREQUAL /usr/lib/${multiarch})
  set(search_path -Wl,-rpath,${library_dir})
endif()
kiln_link_shim(${KILN_PACKAGE_DIR}/aarch64 ${search_path})
kiln_link_shim(${CMAKE_CURRENT_BINARY_DIR})
set(shim ${CMAKE_CURRENT_BINARY_DIR}/libkiln_acl.so)
add_custom_target(kiln_acl ALL DEPENDS ${KILN_PACKAGE_DIR}/aarch64/libkiln_acl.so ${shim})
install(FILES ${shim} DESTINATION tensorkiln/aarch64)
if(NOT SKBUILD)
  install(FILES ${shim} DESTINATION lib/aarch64 COMPONENT c)
endif()

# Never built: it puts the shim into compile_commands.json.
add_library(kiln_acl_for_tools OBJECT EXCLUDE_FROM_ALL kiln_acl.cpp)
target_compile_options(kiln_acl_for_tools PRIVATE ${flags})
# Compute Library has a namespace called `requires`.
set_target_properties(kiln_acl_for_tools PROPERTIES CXX_STANDARD 17)
