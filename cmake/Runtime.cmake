# Builds runtime/ for every target architecture, and turns the results into a source file for libkiln.
set(embedded_dir ${PROJECT_BINARY_DIR}/embedded)
file(MAKE_DIRECTORY ${embedded_dir})
file(GLOB runtime_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.h)
set(public_header ${PROJECT_SOURCE_DIR}/include/kiln_runtime.h)
set(embedded_files ${public_header})

set(KILN_RUNTIME_FLAGS -std=c++20 -O2 -fPIC -ffreestanding -fno-exceptions -fno-rtti -fno-stack-protector
                       -fno-asynchronous-unwind-tables -ffp-contract=off -I${PROJECT_SOURCE_DIR}/include)
set(flags_aarch64 -mno-outline-atomics)
set(soname_libc libc.so.6)
set(soname_libm libm.so.6)
set(soname_libpthread libpthread.so.0)

foreach(arch x86_64 aarch64)
  set(triple --target=${arch}-unknown-linux-gnu)
  foreach(part executor routines)
    set(bitcode ${embedded_dir}/${arch}-${part}.bc)
    add_custom_command(
      OUTPUT ${bitcode}
      COMMAND ${KILN_CLANGXX} ${triple} ${KILN_RUNTIME_FLAGS} ${flags_${arch}} -nostdlibinc -Wall -Wextra -emit-llvm -c
              ${part}.cpp -o ${bitcode}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/runtime
      DEPENDS ${PROJECT_SOURCE_DIR}/runtime/${part}.cpp ${runtime_headers} ${public_header}
      COMMENT "Building the ${part} for ${arch}")
    list(APPEND embedded_files ${bitcode})
  endforeach()

  foreach(stub libc libm libpthread)
    set(library ${embedded_dir}/${arch}-${stub}.so)
    add_custom_command(
      OUTPUT ${library}
      COMMAND ${KILN_CLANG} ${triple} -ffreestanding -nostdlib -shared -s -fuse-ld=lld-${KILN_LLVM_VERSION}
              -Wl,-soname,${soname_${stub}} ${PROJECT_SOURCE_DIR}/runtime/stubs/${stub}.c -o ${library}
      DEPENDS ${PROJECT_SOURCE_DIR}/runtime/stubs/${stub}.c
      COMMENT "Building the ${stub} stub for ${arch}")
    list(APPEND embedded_files ${library})
  endforeach()
endforeach()

set(KILN_EMBEDDED_SOURCE ${embedded_dir}/embedded.cpp)
add_custom_command(
  OUTPUT ${KILN_EMBEDDED_SOURCE}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded_files}" -DOUTPUT=${KILN_EMBEDDED_SOURCE} -DHEADER=codegen/embedded.h
          -DFUNCTION=kiln::codegen::embedded_file -P ${CMAKE_CURRENT_LIST_DIR}/Embed.cmake
  DEPENDS ${embedded_files} ${CMAKE_CURRENT_LIST_DIR}/Embed.cmake
  COMMENT "Embedding the runtime"
  VERBATIM)
add_library(kiln_embedded OBJECT ${KILN_EMBEDDED_SOURCE})
target_include_directories(kiln_embedded PRIVATE ${PROJECT_SOURCE_DIR}/src)

# Never built: it puts the runtime into compile_commands.json, for editors and clang-tidy.
add_library(kiln_runtime_for_tools OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/runtime/executor.cpp
                                                           ${PROJECT_SOURCE_DIR}/runtime/routines.cpp)
target_compile_options(kiln_runtime_for_tools PRIVATE ${KILN_RUNTIME_FLAGS})
