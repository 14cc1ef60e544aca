onnxsat_folder(verify USES runtime frontend tensor io)
