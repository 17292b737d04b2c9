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
set(shim ${KILN_PACKAGE_DIR}/aarch64/libkiln_acl.so)
# Under qemu, the shim has to find an unpacked Compute Library by itself.
if(NOT library_dir STREQUAL /usr/lib/${multiarch})
  set(search_path -Wl,-rpath,${library_dir})
endif()
add_custom_command(
  OUTPUT ${shim}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${KILN_PACKAGE_DIR}/aarch64
  COMMAND ${KILN_CLANGXX} ${flags} -std=c++17 -O2 -Wall -Wextra -fPIC -fvisibility=hidden -shared -s
          -fuse-ld=lld-${KILN_LLVM_VERSION} ${CMAKE_CURRENT_SOURCE_DIR}/kiln_acl.cpp -o ${shim} -Wl,-soname,libkiln_acl.so
          ${search_path} -L${library_dir} -larm_compute -larm_compute_core
  DEPENDS kiln_acl.cpp description.h
  COMMENT "Building libkiln_acl.so for aarch64")
add_custom_target(kiln_acl ALL DEPENDS ${shim})
install(FILES ${shim} DESTINATION tensorkiln/aarch64)

# Never built: it puts the shim into compile_commands.json.
add_library(kiln_acl_for_tools OBJECT EXCLUDE_FROM_ALL kiln_acl.cpp)
target_compile_options(kiln_acl_for_tools PRIVATE ${flags})
# Compute Library has a namespace called `requires`.
set_target_properties(kiln_acl_for_tools PROPERTIES CXX_STANDARD 17)
