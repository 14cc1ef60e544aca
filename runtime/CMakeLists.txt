find_package(nlohmann_json REQUIRED)
find_package(onnxruntime REQUIRED)
find_package(libzip CONFIG REQUIRED)

onnxsat_folder(runtime HOT USES frontend tensor io
               PRIVATE onnxruntime::onnxruntime nlohmann_json::nlohmann_json libzip::zip)

onnxsat_embed_files(runner_scripts.inc runners/*.py FILENAME)
target_include_directories(onnxsat_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
