/* Convolution in two dimensions, in f16, and its gradients. */
#ifndef TENSORCORE_CONV_H
#define TENSORCORE_CONV_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* x is [batch, channels, height, width], weights are [filters, channels, filter_height,
 * filter_width], the optional bias is [filters], and y is [batch, filters, out_height, out_width].
 * The last two must be the numbers of windows that fit. No scratch buffer is read or written. */
tc_status_t tc_conv2d_forward(tc_context* context, const tc_buffer* x, const tc_buffer* weights,
                              const tc_buffer* bias, tc_buffer* y, tc_buffer* scratch, int batch,
                              int channels, int filters, int height, int width, int filter_height,
                              int filter_width, int pad_y, int pad_x, int stride_y, int stride_x,
                              int out_height, int out_width);
tc_status_t tc_conv2d_backward_input(tc_context* context, const tc_buffer* d_y,
                                     const tc_buffer* weights, tc_buffer* d_x, tc_buffer* scratch,
                                     tc_buffer* more_scratch, int batch, int channels, int filters,
                                     int height, int width, int filter_height, int filter_width,
                                     int pad_y, int pad_x, int stride_y, int stride_x,
                                     int out_height, int out_width);
tc_status_t tc_conv2d_backward_weight(tc_context* context, const tc_buffer* x, const tc_buffer* d_y,
                                      tc_buffer* d_weights, tc_buffer* scratch, int batch,
                                      int channels, int filters, int height, int width,
                                      int filter_height, int filter_width, int pad_y, int pad_x,
                                      int stride_y, int stride_x, int out_height, int out_width);

#ifdef __cplusplus
}
#endif
#endif
