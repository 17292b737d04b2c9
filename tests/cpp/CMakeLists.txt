find_package(GTest REQUIRED)

# The runner is built apart from the sanitizers' flags, once for this machine and once for qemu.
set(runner_source ${CMAKE_CURRENT_SOURCE_DIR}/harness/run_library.c)
set(runner_archs ${CMAKE_SYSTEM_PROCESSOR} aarch64)
list(REMOVE_DUPLICATES runner_archs)
foreach(arch IN LISTS runner_archs)
  add_custom_command(
    OUTPUT run_library-${arch}
    COMMAND ${KILN_CLANG} --target=${arch}-linux-gnu -fuse-ld=lld-${KILN_LLVM_VERSION} -O1 -Wall -Wextra
            -I${PROJECT_SOURCE_DIR}/include ${runner_source} -o run_library-${arch}
    DEPENDS ${runner_source} ${PROJECT_SOURCE_DIR}/include/kiln_runtime.h
    COMMENT "Building the test runner for ${arch}")
  list(APPEND runners run_library-${arch})
endforeach()

# Never built: it puts the C sources into compile_commands.json, for editors and clang-tidy.
add_library(kiln_c_tests_for_tools OBJECT EXCLUDE_FROM_ALL ${runner_source})
target_include_directories(kiln_c_tests_for_tools PRIVATE ${PROJECT_SOURCE_DIR}/include)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_tests ${test_sources} ${runners})
target_include_directories(kiln_tests PRIVATE .)
target_compile_options(kiln_tests PRIVATE -O1)
target_link_libraries(kiln_tests PRIVATE kiln_core GTest::gmock GTest::gtest)

add_test(NAME kiln_tests COMMAND kiln_tests --gtest_brief=1)
