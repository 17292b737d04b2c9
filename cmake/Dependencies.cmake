# Everything is linked statically, so that libkiln needs only the C library.
find_package(Threads REQUIRED)
find_program(KILN_FLATC flatc REQUIRED)
find_program(KILN_LLVM_CONFIG llvm-config-${KILN_LLVM_VERSION} REQUIRED)
find_library(KILN_ZLIB libz.a REQUIRED)
find_library(KILN_ZSTD libzstd.a REQUIRED)
find_library(KILN_MINIZIP libminizip.a REQUIRED)

find_path(KILN_VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)

add_library(kiln_glslang INTERFACE)
foreach(part glslang-default-resource-limits SPIRV glslang MachineIndependent GenericCodeGen OGLCompiler OSDependent
        SPIRV-Tools-opt SPIRV-Tools)
  find_library(KILN_GLSLANG_${part} lib${part}.a REQUIRED)
  target_link_libraries(kiln_glslang INTERFACE ${KILN_GLSLANG_${part}})
endforeach()

function(kiln_ask_llvm variable)
  execute_process(COMMAND ${KILN_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

# The archives are named one by one because CMake's lldELF target brings in the shared LLVM.
kiln_ask_llvm(llvm_include_dir --includedir)
kiln_ask_llvm(llvm_lib_dir --libdir)
kiln_ask_llvm(llvm_archives --link-static --libfiles x86 aarch64 arm lto dtlto option passes)

add_library(kiln_llvm INTERFACE)
target_include_directories(kiln_llvm SYSTEM INTERFACE ${llvm_include_dir})
target_link_libraries(kiln_llvm INTERFACE ${llvm_lib_dir}/liblldELF.a ${llvm_lib_dir}/liblldCommon.a ${llvm_archives}
                                          ${KILN_ZLIB} ${KILN_ZSTD})
