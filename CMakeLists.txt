cmake_minimum_required(VERSION 3.25)

include(cmake/Toolchain.cmake)
# The wheel, the C archive, the command and the libraries all take their version from here.
project(tensorkiln VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Compiles a trained model into one small, fast native library")

option(KILN_TESTS "Build the C++ tests" OFF)
option(KILN_PYTHON "Build the Python extension" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_SANITIZER "" CACHE STRING "address, undefined, address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The reference interpreter must round as its source says, on every host.
add_compile_options(-ffp-contract=off -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld-${KILN_LLVM_VERSION} LINKER:--gc-sections)
if(KILN_SANITIZER)
  add_compile_options(-fsanitize=${KILN_SANITIZER} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1
                      -D_GLIBCXX_ASSERTIONS)
  string(REPLACE -O2 -O1 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  add_link_options(-fsanitize=${KILN_SANITIZER})
endif()
# libstdc++ 12 calls its own deprecated functions from std::stable_sort.
set(KILN_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-deprecated-declarations $<$<BOOL:${KILN_WERROR}>:-Werror>)

include(cmake/Dependencies.cmake)
include(cmake/Runtime.cmake)

# The build tree holds an importable package: python/tensorkiln, with libkiln and the command inside it.
set(KILN_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/tensorkiln)

# Two components install: `python` is that folder, and `c` is bin/, include/, lib/ and share/.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)

add_subdirectory(src)
add_subdirectory(shims/acl)
if(NOT SKBUILD AND NOT KILN_SANITIZER)
  add_subdirectory(cmake/package)
endif()
if(KILN_PYTHON)
  add_subdirectory(python)
endif()
if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
endif()
