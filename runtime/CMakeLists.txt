find_package(nlohmann_json REQUIRED)
find_package(onnxruntime REQUIRED)
find_package(libzip CONFIG REQUIRED)

onnxsat_folder(runtime HOT USES frontend tensor io
               PRIVATE onnxruntime::onnxruntime nlohmann_json::nlohmann_json libzip::zip)
