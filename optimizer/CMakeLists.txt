find_package(nlohmann_json REQUIRED)
onnxsat_folder(optimizer USES io egraph tensor frontend runtime rules verify cost
               PRIVATE onnxsat_extract nlohmann_json::nlohmann_json)
