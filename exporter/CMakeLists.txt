onnxsat_folder(exporter USES io tensor frontend runtime rules verify cost specimen)

# The Python that exported rules and their tests call is part of the program.
file(GLOB files CONFIGURE_DEPENDS python/*.py)
set(entries "")
foreach(file ${files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(APPEND entries "R\"python(${text})python\",\n")
endforeach()
configure_file(python_files.cpp.in python_files.cpp @ONLY)
target_sources(onnxsat_exporter PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/python_files.cpp)
