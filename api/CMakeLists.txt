# Shared, so that a program that uses it needs the headers of none of our libraries.
add_library(onnxsat_api SHARED onnxsat.cpp)
onnxsat_include_root(onnxsat_api onnxsat)
target_link_libraries(onnxsat_api PRIVATE onnxsat_optimizer)
target_link_options(onnxsat_api PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(onnxsat_api PROPERTIES OUTPUT_NAME onnxsat SOVERSION 0)
onnxsat_warnings(onnxsat_api)
