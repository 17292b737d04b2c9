set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
foreach(schema import/tflite/tflite_schema.fbs io/metadata_schema.fbs tosa/flatbuffer/tosa_schema.fbs)
  cmake_path(GET schema STEM stem)
  add_custom_command(
    OUTPUT ${generated_dir}/${stem}_generated.h
    COMMAND ${KILN_FLATC} --cpp -o ${generated_dir} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema}
    COMMENT "Generating the reader for ${schema}")
  list(APPEND generated_headers ${generated_dir}/${stem}_generated.h)
endforeach()

file(GLOB page_files CONFIGURE_DEPENDS report/page/*)
add_custom_command(
  OUTPUT ${generated_dir}/page_files.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=${generated_dir}/page_files.cpp -DHEADER=report/page_files.h
          -DFUNCTION=kiln::page_file -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${page_files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  COMMENT "Embedding the report's page"
  VERBATIM)

add_library(kiln_common INTERFACE)
target_include_directories(kiln_common INTERFACE . ${PROJECT_SOURCE_DIR}/include)
target_compile_options(kiln_common INTERFACE ${KILN_WARNINGS})
target_compile_definitions(kiln_common INTERFACE KILN_VERSION="${PROJECT_VERSION}")

# Only codegen/ can see LLVM's headers.
file(GLOB codegen_sources CONFIGURE_DEPENDS codegen/*.cpp codegen/*.c)
add_library(kiln_codegen OBJECT ${codegen_sources})
target_include_directories(kiln_codegen PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_codegen PRIVATE kiln_common kiln_llvm)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.cpp *.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(codegen|capi|cli)/[^/]*$")
add_library(kiln_core STATIC ${core_sources} ${generated_headers} $<TARGET_OBJECTS:kiln_codegen>
                             $<TARGET_OBJECTS:kiln_embedded> ${generated_dir}/page_files.cpp)
target_include_directories(kiln_core SYSTEM PRIVATE ${generated_dir})
file(GLOB_RECURSE sharing_sources CONFIGURE_DEPENDS offload/*.cpp remote/*.cpp target/*.cpp)
set_source_files_properties(${sharing_sources} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_core PUBLIC kiln_common PRIVATE ${KILN_MINIZIP} $<LINK_ONLY:kiln_llvm> kiln_glslang
                                Threads::Threads ${CMAKE_DL_LIBS})

# The fuzzers steer by the coverage of the code that reads files.
if(KILN_SANITIZER STREQUAL "address,undefined")
  file(GLOB_RECURSE reading_sources CONFIGURE_DEPENDS import/*.cpp io/*.cpp ir/*.cpp support/*.cpp target/*.cpp
       tosa/flatbuffer/*.cpp)
  set_source_files_properties(${reading_sources} codegen/resolve_target.cpp driver/records.cpp kernel/schedule.cpp
                              serve/channel.cpp serve/handlers.cpp serve/settings.cpp
                              PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
endif()

# The cache tells builds of the compiler apart by this digest.
target_link_options(kiln_core INTERFACE LINKER:--build-id=sha1)

# libkiln exports the functions of kiln.h and nothing else, so it can share a process with another LLVM.
file(GLOB interface_sources CONFIGURE_DEPENDS capi/*.cpp cli/*.cpp)
list(FILTER interface_sources EXCLUDE REGEX "/cli/main.cpp$")
add_library(kiln_linkage INTERFACE)
target_link_libraries(kiln_linkage INTERFACE kiln_core)
target_link_options(kiln_linkage INTERFACE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/capi/exports.map)
add_library(kiln SHARED ${interface_sources})
target_link_libraries(kiln PRIVATE kiln_linkage)
target_include_directories(kiln INTERFACE ${PROJECT_SOURCE_DIR}/include)

add_executable(kiln_command cli/main.cpp)
target_link_libraries(kiln_command PRIVATE kiln)
if(NOT KILN_SANITIZER)
  target_link_options(kiln_linkage INTERFACE -static-libstdc++ -static-libgcc LINKER:-z,defs)
  add_library(kiln_older_glibc OBJECT ${PROJECT_SOURCE_DIR}/shims/glibc/newer_functions.c)
  target_compile_options(kiln_older_glibc PRIVATE ${KILN_WARNINGS})
  target_link_libraries(kiln_linkage INTERFACE kiln_older_glibc $<TARGET_OBJECTS:kiln_older_glibc>)
  target_link_options(kiln_command PRIVATE LINKER:--as-needed)
endif()
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln)
set_target_properties(kiln kiln_command PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${KILN_PACKAGE_DIR}
                      RUNTIME_OUTPUT_DIRECTORY ${KILN_PACKAGE_DIR} INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

# Writes docs/operators.md. It is not installed, so a wheel's build leaves it out.
if(NOT SKBUILD)
  add_executable(operators_page ${PROJECT_SOURCE_DIR}/tools/operators_page.cpp)
  target_link_libraries(operators_page PRIVATE kiln_core)
  set_target_properties(operators_page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

install(TARGETS kiln kiln_command LIBRARY DESTINATION tensorkiln RUNTIME DESTINATION tensorkiln)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION tensorkiln)
