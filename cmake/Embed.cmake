# Script: writes OUTPUT, the definition of embedded_file() (src/codegen/embedded.h) for FILES.
set(cases "")
foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME)
  file(SIZE ${path} size)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND cases "  if (name == \"${name}\") return {\"${escaped}\", ${size}};\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"codegen/embedded.h\"\n\n"
                     "std::string_view kiln::codegen::embedded_file(std::string_view name) {\n${cases}  return {};\n}\n")
