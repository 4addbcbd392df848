"""Read C, C++, CUDA C++ and OpenCL C with a parser. Nothing is compiled or run."""
