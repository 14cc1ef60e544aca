onnxsat_folder(audit USES io tensor frontend runtime rules verify specimen)
