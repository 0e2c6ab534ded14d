"""`infer`: a model over a data set, with the files and names of ais_bench."""
