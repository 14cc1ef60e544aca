find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
onnxsat_folder(cli USES optimizer discovery extract exporter audit
               PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 runs once, and is slow to optimize.
set_source_files_properties(command_line.cpp PROPERTIES
                            COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS ONNXSAT_VERSION="${PROJECT_VERSION}")

add_executable(onnxsat main.cpp)
target_link_libraries(onnxsat PRIVATE onnxsat_cli)
onnxsat_warnings(onnxsat)
