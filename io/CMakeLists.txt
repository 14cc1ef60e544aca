onnxsat_folder(io)
target_link_libraries(onnxsat_io PUBLIC fmt::fmt)
