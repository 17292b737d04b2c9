file(GLOB fuzz_sources CONFIGURE_DEPENDS *.cpp)
if(KILN_SANITIZER STREQUAL "address,undefined")
  add_executable(kiln_fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer)
else()
  # Never built: it puts the sources into compile_commands.json.
  add_library(kiln_fuzz OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
endif()
target_link_libraries(kiln_fuzz PRIVATE kiln_core)
