# The install component `c`, which is what the C archive holds. Nothing in it names its prefix, so it may be moved.

# A wheel cannot hold the links that a versioned soname needs, so the library and the command are linked once more.
add_library(kiln_c_library SHARED $<TARGET_OBJECTS:kiln>)
target_link_libraries(kiln_c_library PRIVATE kiln_linkage)
target_include_directories(kiln_c_library INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(kiln_c_library PROPERTIES OUTPUT_NAME kiln EXPORT_NAME libkiln LINKER_LANGUAGE CXX
                                                VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_executable(kiln_c_command $<TARGET_OBJECTS:kiln_command>)
target_link_libraries(kiln_c_command PRIVATE kiln_c_library)
target_link_options(kiln_c_command PRIVATE LINKER:--as-needed)
set_target_properties(kiln_c_command PROPERTIES OUTPUT_NAME kiln EXPORT_NAME kiln LINKER_LANGUAGE C
                                                INSTALL_RPATH $ORIGIN/../lib BUILD_WITH_INSTALL_RPATH ON)

add_library(kiln_c_runtime INTERFACE)
target_include_directories(kiln_c_runtime INTERFACE $<INSTALL_INTERFACE:include>)
target_link_libraries(kiln_c_runtime INTERFACE ${CMAKE_DL_LIBS})
set_target_properties(kiln_c_runtime PROPERTIES EXPORT_NAME runtime)

include(CMakePackageConfigHelpers)
# A project for a 32-bit board uses the same package.
write_basic_package_version_file(TensorkilnConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
configure_file(tensorkiln.pc.in tensorkiln.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME c)
install(TARGETS kiln_c_library kiln_c_command kiln_c_runtime EXPORT TensorkilnTargets
        LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
install(EXPORT TensorkilnTargets NAMESPACE Tensorkiln:: DESTINATION lib/cmake/Tensorkiln)
install(FILES TensorkilnConfig.cmake KilnAddModel.cmake ${CMAKE_CURRENT_BINARY_DIR}/TensorkilnConfigVersion.cmake
        DESTINATION lib/cmake/Tensorkiln)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensorkiln.pc DESTINATION lib/pkgconfig)

set(documents share/doc/tensorkiln)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${documents})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples DESTINATION ${documents}
        PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/shims/acl/kiln_acl.cpp ${PROJECT_SOURCE_DIR}/shims/acl/description.h
        DESTINATION ${documents}/shims/acl)
