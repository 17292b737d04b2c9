# Builds runtime/ for every target architecture, and turns the results into a source file for libkiln.
set(runtime_dir ${PROJECT_SOURCE_DIR}/runtime)
set(embedded_dir ${PROJECT_BINARY_DIR}/embedded)
file(MAKE_DIRECTORY ${embedded_dir})
file(GLOB runtime_headers CONFIGURE_DEPENDS ${runtime_dir}/*.h)
set(public_header ${PROJECT_SOURCE_DIR}/include/kiln_runtime.h)
set(embedded_files ${public_header})

set(KILN_RUNTIME_FLAGS -std=c++20 -O2 -fPIC -ffreestanding -fno-exceptions -fno-rtti -fno-stack-protector
                       -fno-asynchronous-unwind-tables -ffp-contract=off -I${PROJECT_SOURCE_DIR}/include)
set(flags_x86_64 --target=x86_64-unknown-linux-gnu)
set(flags_aarch64 --target=aarch64-unknown-linux-gnu -mno-outline-atomics)
set(flags_armv7 --target=armv7a-unknown-linux-gnueabihf -mfpu=vfpv3-d16)
set(soname_libc libc.so.6)
set(soname_libdl libdl.so.2)
set(soname_libm libm.so.6)
set(soname_libpthread libpthread.so.0)
set(link_flags -nostdlib -s -fuse-ld=lld-${KILN_LLVM_VERSION})

# Makes ARCH-NAME from SOURCE. The other arguments are flags, and further INPUTS.
macro(kiln_embed arch name source)
  cmake_parse_arguments(embed "" "" INPUTS ${ARGN})
  add_custom_command(
    OUTPUT ${embedded_dir}/${arch}-${name}
    COMMAND ${KILN_CLANG} ${flags_${arch}} -nostdlibinc -Wall -Wextra ${embed_UNPARSED_ARGUMENTS} ${source} ${embed_INPUTS}
            -o ${embedded_dir}/${arch}-${name}
    WORKING_DIRECTORY ${runtime_dir}
    DEPENDS ${runtime_dir}/${source} ${runtime_headers} ${public_header} ${embed_INPUTS}
    COMMENT "Building ${name} for ${arch}")
  list(APPEND embedded_files ${embedded_dir}/${arch}-${name})
endmacro()

kiln_embed(armv7 helpers.o arm_helpers.cpp ${KILN_RUNTIME_FLAGS} -ffunction-sections -c)
set(helpers_armv7 ${embedded_dir}/armv7-helpers.o)

foreach(arch x86_64 aarch64 armv7)
  foreach(part executor routines)
    kiln_embed(${arch} ${part}.bc ${part}.cpp ${KILN_RUNTIME_FLAGS} -emit-llvm -c)
  endforeach()
  # Vulkan's headers need no others.
  kiln_embed(${arch} vulkan.bc vulkan.cpp ${KILN_RUNTIME_FLAGS} -Os -Wno-missing-field-initializers
             -idirafter ${KILN_VULKAN_HEADERS} -emit-llvm -c)
  foreach(stub libc libdl libm libpthread)
    kiln_embed(${arch} ${stub}.so stubs/${stub}.c -ffreestanding -shared ${link_flags} -Wl,-soname,${soname_${stub}})
  endforeach()
  # With libpthread from the start, since an old glibc cannot take it in later.
  kiln_embed(${arch} runner runner.cpp ${KILN_RUNTIME_FLAGS} -pie ${link_flags} -Wl,--hash-style=both INPUTS ${helpers_${arch}}
             ${embedded_dir}/${arch}-libdl.so ${embedded_dir}/${arch}-libpthread.so ${embedded_dir}/${arch}-libc.so)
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
file(GLOB runtime_sources CONFIGURE_DEPENDS ${runtime_dir}/*.cpp)
add_library(kiln_runtime_for_tools OBJECT EXCLUDE_FROM_ALL ${runtime_sources})
target_compile_options(kiln_runtime_for_tools PRIVATE ${KILN_RUNTIME_FLAGS})
