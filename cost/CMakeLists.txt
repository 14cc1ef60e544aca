find_package(nlohmann_json REQUIRED)
onnxsat_folder(cost USES io tensor runtime
               PRIVATE onnxsat_extract onnxsat_frontend nlohmann_json::nlohmann_json)

# The built-in profiles, as a list of names and texts.
file(GLOB profiles CONFIGURE_DEPENDS profiles/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles})
set(entries "")
foreach(profile ${profiles})
  cmake_path(GET profile STEM name)
  file(READ ${profile} text)
  string(APPEND entries "{\"${name}\", R\"profile(${text})profile\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtin_profiles.inc CONTENT "@entries@" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS target/defaults.json)
file(READ target/defaults.json text)
file(CONFIGURE OUTPUT profile_defaults.inc CONTENT "R\"profile(@text@)profile\"\n" @ONLY)
target_include_directories(onnxsat_cost PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
