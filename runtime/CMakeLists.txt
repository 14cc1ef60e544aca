find_package(nlohmann_json REQUIRED)
find_package(onnxruntime REQUIRED)
find_package(libzip CONFIG REQUIRED)

onnxsat_folder(runtime HOT USES frontend tensor io
               PRIVATE onnxruntime::onnxruntime nlohmann_json::nlohmann_json libzip::zip)

# The built-in runners, as a list of file names and texts.
file(GLOB scripts CONFIGURE_DEPENDS runners/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
set(entries "")
foreach(script ${scripts})
  cmake_path(GET script FILENAME name)
  file(READ ${script} text)
  string(APPEND entries "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(CONFIGURE OUTPUT runner_scripts.inc CONTENT "@entries@" @ONLY)
target_include_directories(onnxsat_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
