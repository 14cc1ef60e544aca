onnxsat_folder(specimen USES io tensor frontend runtime rules verify)
