tw_add_part(tw_cpu
  SOURCES
    attention/attention.cpp attention/backward.cpp attention/backward_plan.cpp
    attention/backward_worker.cpp attention/forward.cpp attention/forward_plan.cpp
    attention/forward_worker.cpp attention/merge.cpp attention/products.cpp attention/sequences.cpp
    attention/streamed.cpp attention/strip.cpp
    isa/avx2.cpp isa/avx512.cpp isa/neon.cpp isa/portable.cpp isa/x86_features.cpp
    isa/avx2_linear.cpp isa/avx512_linear.cpp isa/neon_linear.cpp isa/portable_linear.cpp
    conv/conv.cpp conv/depthwise.cpp conv/filters.cpp conv/forward.cpp conv/patch.cpp
    conv/weight_gradient.cpp conv/weight_sums.cpp
    linear/arena.cpp linear/dense.cpp linear/layer.cpp linear/linear.cpp linear/loops.cpp
    linear/block_linear.cpp linear/quantized.cpp linear/weights.cpp
    matmul/general.cpp matmul/general_steps.cpp
    matmul/dots.cpp matmul/matmul.cpp matmul/packed.cpp matmul/plan.cpp matmul/route.cpp
    matmul/tasks.cpp matmul/tiles.cpp matmul/tuned.cpp
    rows/rows.cpp isa/avx2_rows.cpp isa/avx512_rows.cpp isa/portable_rows.cpp
    isa/avx512_bf16_rows.cpp
    backend.cpp families.cpp memory.cpp sample.cpp team.cpp threads.cpp
  LIBRARIES tw_highway Threads::Threads $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)

# ISO C++ mode stops some compilers from fusing the multiplies and adds of the activations.
target_compile_options(tw_cpu PRIVATE $<IF:${TW_GNU_FLAGS},-ffp-contract=fast,/fp:contract>)

# Left to itself, the compiler merges neighbouring pointers and strides into vectors. Those take the
# micro-kernels' registers, and loading one that was stored in halves stalls the core.
set_source_files_properties(isa/avx2.cpp isa/avx512.cpp matmul/dots.cpp matmul/tiles.cpp
  isa/avx2_linear.cpp isa/avx512_linear.cpp isa/neon.cpp isa/neon_linear.cpp
  PROPERTIES COMPILE_OPTIONS $<${TW_GNU_FLAGS}:-fno-tree-slp-vectorize>)

# The same stall, in the loops that find each row, would keep a short row from overlapping the next.
set_source_files_properties(isa/avx2_rows.cpp isa/avx512_rows.cpp isa/avx512_bf16_rows.cpp
  PROPERTIES COMPILE_OPTIONS "$<${TW_GNU_FLAGS}:-fno-tree-vectorize;-fopenmp-simd>")
