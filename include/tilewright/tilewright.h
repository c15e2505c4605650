/* The whole C API. Every call is thread-safe. */
#ifndef TILEWRIGHT_TILEWRIGHT_H
#define TILEWRIGHT_TILEWRIGHT_H

#include "tilewright/attention.h"
#include "tilewright/base.h"
#include "tilewright/block_linear.h"
#include "tilewright/conv.h"
#include "tilewright/device.h"
#include "tilewright/diloco.h"
#include "tilewright/gguf.h"
#include "tilewright/group.h"
#include "tilewright/linear.h"
#include "tilewright/matmul.h"
#include "tilewright/model.h"
#include "tilewright/quantize.h"
#include "tilewright/quantize_rows.h"
#include "tilewright/rope.h"
#include "tilewright/rows.h"
#include "tilewright/sample.h"
#include "tilewright/tensor.h"
#include "tilewright/tiers.h"
#include "tilewright/tokenizer.h"
#include "tilewright/training.h"

#endif
