find_package(GTest REQUIRED)

# The runner is built apart from the sanitizers' flags, for this machine and for qemu.
set(runner_source ${CMAKE_CURRENT_SOURCE_DIR}/harness/run_library.c)
set(runner_archs ${CMAKE_SYSTEM_PROCESSOR} aarch64 armv7)
set(abi_armv7 eabihf)
list(REMOVE_DUPLICATES runner_archs)
foreach(arch IN LISTS runner_archs)
  add_custom_command(
    OUTPUT run_library-${arch}
    COMMAND ${KILN_CLANG} --target=${arch}-linux-gnu${abi_${arch}} -fuse-ld=lld-${KILN_LLVM_VERSION} -O1 -Wall -Wextra
            -I${PROJECT_SOURCE_DIR}/include ${runner_source} -o run_library-${arch}
    DEPENDS ${runner_source} ${PROJECT_SOURCE_DIR}/include/kiln_runtime.h
    COMMENT "Building the test runner for ${arch}")
  list(APPEND runners run_library-${arch})
endforeach()

# The C programs that the Python tests build include headers of compiled models. For clang-tidy, those of any model
# with one input and one output will do.
set(examples ${PROJECT_SOURCE_DIR}/examples)
set(example_headers despike.h digits.h model.h thicken.h)
foreach(header IN LISTS example_headers)
  cmake_path(REPLACE_EXTENSION header .o OUTPUT_VARIABLE library)
  set(model ${examples}/digits/digits.tflite)
  if(header STREQUAL thicken.h)
    set(model ${examples}/two_models/thicken.kir)
  endif()
  add_custom_command(OUTPUT ${header} COMMAND kiln_command compile ${model} -o ${library} --no-cache
                     DEPENDS kiln ${model})
endforeach()
add_custom_target(kiln_example_headers ALL DEPENDS ${example_headers})

# Never built: it puts those programs into compile_commands.json.
file(GLOB_RECURSE programs CONFIGURE_DEPENDS ${examples}/*.c ${examples}/*.cpp ${PROJECT_SOURCE_DIR}/tests/*.c)
add_library(kiln_programs_for_tools OBJECT EXCLUDE_FROM_ALL ${programs})
target_include_directories(kiln_programs_for_tools PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(kiln_programs_for_tools SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_tests ${test_sources} ${runners})
target_include_directories(kiln_tests PRIVATE .)
set_source_files_properties(vulkan_test.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
target_compile_options(kiln_tests PRIVATE -O1)
target_link_libraries(kiln_tests PRIVATE kiln_core GTest::gmock GTest::gtest)

# Runs under qemu use one core each, so the tests go in two halves side by side.
foreach(shard 0 1)
  add_test(NAME kiln_tests_${shard} COMMAND kiln_tests --gtest_brief=1)
  set_tests_properties(kiln_tests_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
endforeach()
