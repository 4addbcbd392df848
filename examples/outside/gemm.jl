# A Julia program that tells gemmprof its shape and its own timings.
#   gemmprof perf -- julia gemm.jl 1024
using LinearAlgebra

N = isempty(ARGS) ? 1024 : parse(Int, ARGS[1])
A, B, C = rand(Float32, N, N), rand(Float32, N, N), zeros(Float32, N, N)
mul!(C, A, B)  # compiles
seconds = [@elapsed mul!(C, A, B) for _ in 1:10]
threads = BLAS.get_num_threads()
println("""{"gemmprof": {"name": "julia mul!", "N": $N, "threads": $threads, "seconds": $seconds}}""")
