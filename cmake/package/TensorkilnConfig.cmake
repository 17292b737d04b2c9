# find_package(Tensorkiln) defines kiln_add_model() and three imported targets:
#
#   Tensorkiln::kiln      the command
#   Tensorkiln::libkiln   the compiler as a library, with kiln.h
#   Tensorkiln::runtime   kiln_runtime.h, which loads any compiled model
if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Tensorkiln_FOUND FALSE)
  set(Tensorkiln_NOT_FOUND_MESSAGE "Tensorkiln needs CMake 3.20 or later")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/TensorkilnTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/KilnAddModel.cmake")
