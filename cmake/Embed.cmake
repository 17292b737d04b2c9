# Script: writes OUTPUT, the definition of a FUNCTION, declared in HEADER, that gives each of FILES by its name.
set(cases "")
foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME)
  file(SIZE ${path} size)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND cases "  if (name == \"${name}\") return {\"${escaped}\", ${size}};\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"\n\n"
                     "std::string_view ${FUNCTION}(std::string_view name) {\n${cases}  return {};\n}\n")
