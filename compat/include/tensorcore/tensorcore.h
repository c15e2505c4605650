/* The C interface of tensorcore 0.1.22, served by Tilewright. See docs/migration.md. */
#ifndef TENSORCORE_TENSORCORE_H
#define TENSORCORE_TENSORCORE_H

#include "tensorcore/attention.h"
#include "tensorcore/checkpoint.h"
#include "tensorcore/conv.h"
#include "tensorcore/cuda.h"
#include "tensorcore/device.h"
#include "tensorcore/diloco.h"
#include "tensorcore/distributed.h"
#include "tensorcore/dtype.h"
#include "tensorcore/eshkol_bridge.h"
#include "tensorcore/gemm.h"
#include "tensorcore/gguf.h"
#include "tensorcore/hip.h"
#include "tensorcore/memory_tier.h"
#include "tensorcore/quantized.h"
#include "tensorcore/status.h"
#include "tensorcore/training.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Of the interface. */
#define TENSORCORE_VERSION_MAJOR 0
#define TENSORCORE_VERSION_MINOR 1
#define TENSORCORE_VERSION_PATCH 22

const char* tc_version(void);

#ifdef __cplusplus
}
#endif
#endif
