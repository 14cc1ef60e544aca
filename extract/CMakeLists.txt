find_package(highs REQUIRED)
find_package(nlohmann_json REQUIRED)
onnxsat_folder(extract HOT USES io PRIVATE highs::highs nlohmann_json::nlohmann_json)
