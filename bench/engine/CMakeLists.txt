add_executable(engine_race race.cpp)
target_link_libraries(engine_race PRIVATE onnxsat_egraph onnxsat_io)
onnxsat_warnings(engine_race)
