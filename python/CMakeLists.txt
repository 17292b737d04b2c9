find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE kiln)
target_compile_options(_native PRIVATE ${KILN_WARNINGS})
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${KILN_PACKAGE_DIR} INSTALL_RPATH $ORIGIN
                                         BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS _native LIBRARY DESTINATION tensorkiln)

# Links, so that an edit to the Python source needs no build.
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensorkiln tensorkiln/*.py)
file(MAKE_DIRECTORY ${KILN_PACKAGE_DIR}/compat)
foreach(name IN LISTS python_sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tensorkiln/${name} ${KILN_PACKAGE_DIR}/${name} SYMBOLIC)
endforeach()
