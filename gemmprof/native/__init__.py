"""Build C, C++ and CUDA C++ files with the user's compilers, and call what they define."""
