find_path(BOOST_INCLUDE_DIR boost/graph/graph_traits.hpp REQUIRED)
onnxsat_folder(tensor HOT USES io)
target_include_directories(onnxsat_tensor SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
