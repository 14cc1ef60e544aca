find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

onnxsat_folder(frontend USES tensor io PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
