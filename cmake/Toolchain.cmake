# Runs before project(): names any Debian packages that are missing, and picks the compiler.
set(KILN_LLVM_VERSION 22)

find_program(KILN_DPKG_QUERY dpkg-query)
if(KILN_DPKG_QUERY AND NOT KILN_SKIP_PACKAGE_CHECK)
  file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../tools/debian-build-packages.txt packages REGEX "^[a-z]")
  set(missing "")
  foreach(package IN LISTS packages)
    execute_process(COMMAND ${KILN_DPKG_QUERY} --show "--showformat=\${db:Status-Status}" ${package}
                    OUTPUT_VARIABLE status ERROR_QUIET)
    if(NOT status MATCHES "^installed")
      string(APPEND missing " ${package}")
    endif()
  endforeach()
  if(missing)
    message(FATAL_ERROR "Tensorkiln needs Debian packages that are not installed. Run:\n"
                        "  sudo apt-get install${missing}\n"
                        "If you have them from elsewhere, set KILN_SKIP_PACKAGE_CHECK=ON.")
  endif()
endif()

# The runtime's bitcode must come from the clang that matches the linked LLVM, so that clang builds it all.
find_program(KILN_CLANG clang-${KILN_LLVM_VERSION} REQUIRED)
find_program(KILN_CLANGXX clang++-${KILN_LLVM_VERSION} REQUIRED)
set(CMAKE_C_COMPILER ${KILN_CLANG})
set(CMAKE_CXX_COMPILER ${KILN_CLANGXX})
