"""One file for each method. Each turns a posterior into draws or a point, with diagnostics."""
