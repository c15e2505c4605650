# tilewright tune examples/tune.yaml out
#
# A linear layer with 4,096 inputs and outputs, in bf16 with a bias. Matrices are column-major here,
# so M counts the layer's outputs, and N its rows.
GlobalParameters:
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: B
      ComputeDataType: S
      TransposeA: True
      TransposeB: False
      Batched: True
      UseBias: 1
    - ForkParameters:
        - WorkGroupMapping: [4, 16]
        - GlobalSplitU: [1, 4]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [4096, 1, 1, 4096] # M, N, batch, K
            - Range: [[4096], [32, 32, 128], [1], [4096]]
        - BiasTypeArgs: [B]
