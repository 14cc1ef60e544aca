cmake_minimum_required(VERSION 3.20)
project(uses_onnxsat LANGUAGES CXX)

find_package(onnxsat 0.1 REQUIRED)

add_executable(optimize_model optimize_model.cpp)
target_link_libraries(optimize_model PRIVATE onnxsat::optimizer)

add_executable(simplify_logic simplify_logic.cpp)
target_link_libraries(simplify_logic PRIVATE onnxsat::egraph)
