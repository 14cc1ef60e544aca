find_package(nlohmann_json REQUIRED)
onnxsat_folder(cost USES io tensor runtime
               PRIVATE onnxsat_extract onnxsat_frontend nlohmann_json::nlohmann_json)

onnxsat_embed_files(builtin_profiles.inc profiles/*.json STEM)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS target/defaults.json)
file(READ target/defaults.json text)
file(CONFIGURE OUTPUT profile_defaults.inc CONTENT "R\"profile(@text@)profile\"\n" @ONLY)
target_include_directories(onnxsat_cost PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
