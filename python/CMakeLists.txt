find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

# One module serves Python 3.10 and later, and NumPy 1.24 and later.
file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
add_library(_native MODULE ${native_sources})
target_link_libraries(_native PRIVATE kiln Python::Module Python::NumPy)
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_compile_options(_native PRIVATE ${KILN_WARNINGS})
target_link_options(_native PRIVATE -static-libstdc++ LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${KILN_PACKAGE_DIR}
                                         INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS _native LIBRARY DESTINATION tensorkiln)

# Python would prefer a module for its own version, which an earlier build may have left.
file(GLOB stale_modules ${KILN_PACKAGE_DIR}/_native.cpython-*.so)
if(stale_modules)
  file(REMOVE ${stale_modules})
endif()

# Links, so that an edit to the Python source needs no build.
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensorkiln tensorkiln/*.py
     tensorkiln/*.pyi tensorkiln/*.typed)
foreach(name IN LISTS python_sources)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${KILN_PACKAGE_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tensorkiln/${name} ${KILN_PACKAGE_DIR}/${name} SYMBOLIC)
endforeach()
