onnxsat_folder(rules USES egraph tensor)

# The library's text is part of the program.
file(GLOB_RECURSE library RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/library CONFIGURE_DEPENDS
     library/*.rules)
set(entries "")
foreach(file ${library})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS library/${file})
  file(READ library/${file} text)
  string(APPEND entries "{\"${file}\", R\"rules(${text})rules\"},\n")
endforeach()
configure_file(library.cpp.in library.cpp @ONLY)
target_sources(onnxsat_rules PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/library.cpp)
