# Shared, so that a program that uses it needs the headers of none of our libraries.
add_library(onnxsat_api SHARED onnxsat.cpp)
onnxsat_include_root(onnxsat_api onnxsat)
target_link_libraries(onnxsat_api PRIVATE onnxsat_optimizer)
target_link_options(onnxsat_api PRIVATE LINKER:--exclude-libs,ALL)
# The structs may grow with each minor version, so a program must not load another one.
set_target_properties(onnxsat_api PROPERTIES OUTPUT_NAME onnxsat
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
onnxsat_warnings(onnxsat_api)
