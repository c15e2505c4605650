// The C functions of DiLoCo.
#include <algorithm>
#include <cmath>

#include "core/device.h"
#include "dist/diloco/worker.h"

struct tw_diloco {
  explicit tw_diloco(const tw_diloco_args& args) : worker(args) {}

  std::mutex mutex;
  tw::dist::Worker worker;
};

namespace tw::dist {
namespace {

template <class Number>
void require(bool holds, const char* name, Number value, std::string_view expected) {
  if (!holds) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected {}", name, value, expected);
  }
}

void check(const tw_diloco_args& args) {
  require_place(args.meeting, args.workers, "workers");
  require_place(args.meeting, args.least_workers, "least_workers");
  require(args.least_workers <= args.workers, "least_workers", args.least_workers,
          "at most workers");
  require(args.rank >= -1, "rank", args.rank, "0 or more, or none");
  require(args.inner_steps >= 1, "inner_steps", args.inner_steps, "1 or more");
  require(args.overlap_steps >= 0 && args.overlap_steps <= args.inner_steps, "overlap_steps",
          args.overlap_steps, "0 to inner_steps");
  require(args.outer_optimizer >= TW_OUTER_NESTEROV && args.outer_optimizer <= TW_OUTER_ADAM,
          "outer_optimizer", args.outer_optimizer, "a tw_outer_optimizer");
  require(args.outer_lr >= 0 && std::isfinite(args.outer_lr), "outer_lr", args.outer_lr,
          "a finite number from 0");
  require(args.outer_momentum >= 0 && args.outer_momentum < 1, "outer_momentum",
          args.outer_momentum, "from 0 to under 1");
  require(args.outer_beta2 >= 0 && args.outer_beta2 < 1, "outer_beta2", args.outer_beta2,
          "from 0 to under 1");
  require(args.outer_eps >= 1e-30 && args.outer_eps <= 1e30, "outer_eps", args.outer_eps,
          "1e-30 to 1e30");
  require(args.exchange >= TW_EXCHANGE_F32 && args.exchange <= TW_EXCHANGE_SIGN, "exchange",
          args.exchange, "a tw_exchange");
  require(args.top_k_fraction > 0 && args.top_k_fraction <= 1, "top_k_fraction",
          args.top_k_fraction, "over 0 and at most 1");
  require(args.low_rank >= 1 && args.low_rank <= 1024, "low_rank", args.low_rank, "1 to 1024");
}

template <class Body>
tw_status with_worker(tw_diloco* diloco, const Body& body) {
  return api::guard([&] {
    const std::lock_guard lock(api::require_pointer(diloco, "diloco").mutex);
    body(diloco->worker);
  });
}

template <class Method>
tw_status call(const tw_context* context, tw_diloco* diloco, Method method) {
  return with_worker(
      diloco, [&](Worker& worker) { (worker.*method)(api::read_context(context, cpu_device)); });
}

template <class Method>
tw_status call(const tw_context* context, tw_diloco* diloco, Method method, const char* path) {
  return with_worker(diloco, [&](Worker& worker) {
    (worker.*method)(api::read_context(context, cpu_device), &api::require_pointer(path, "path"));
  });
}

}  // namespace
}  // namespace tw::dist

using tw::api::require_pointer;
using tw::dist::call;
using tw::dist::with_worker;
using tw::dist::Worker;

tw_diloco_args tw_default_diloco_args() {
  return {.struct_size = sizeof(tw_diloco_args),
          .meeting = tw_default_group_args().meeting,
          .rank = -1,
          .workers = 1,
          .least_workers = 1,
          .patience_seconds = 600,
          .inner_steps = 100,
          .overlap_steps = 0,
          .outer_optimizer = TW_OUTER_NESTEROV,
          .outer_lr = 0.7,
          .outer_momentum = 0.9,
          .outer_beta2 = 0.999,
          .outer_eps = 1e-8,
          .exchange = TW_EXCHANGE_F32,
          .top_k_fraction = 0.01,
          .low_rank = 8,
          .should_stop = nullptr,
          .user = nullptr};
}

tw_status tw_diloco_create(const tw_diloco_args* args, tw_diloco** diloco) {
  return tw::api::guard([&] {
    tw::dist::check(tw::api::require_struct(args, "args"));
    require_pointer(diloco, "diloco");
    *diloco = new tw_diloco(*args);
  });
}

void tw_diloco_destroy(tw_diloco* diloco) {
  delete diloco;
}

tw_status tw_diloco_set_parameter(tw_diloco* diloco, const char* name, const tw_tensor* parameter) {
  return with_worker(diloco, [&](Worker& worker) {
    worker.set_parameter(&require_pointer(name, "name"), require_pointer(parameter, "parameter"));
  });
}

tw_status tw_diloco_join(const tw_context* context, tw_diloco* diloco) {
  return call(context, diloco, &Worker::join);
}

tw_status tw_diloco_step(const tw_context* context, tw_diloco* diloco) {
  return call(context, diloco, &Worker::step);
}

tw_status tw_diloco_sync(const tw_context* context, tw_diloco* diloco) {
  return call(context, diloco, &Worker::sync);
}

tw_status tw_diloco_begin_round(const tw_context* context, tw_diloco* diloco) {
  return call(context, diloco, &Worker::begin_round);
}

tw_status tw_diloco_finish_round(const tw_context* context, tw_diloco* diloco) {
  return call(context, diloco, &Worker::finish_round);
}

tw_status tw_diloco_describe(tw_diloco* diloco, tw_diloco_status* status) {
  return with_worker(
      diloco, [&](Worker& worker) { tw::api::require_struct(status, "status") = worker.status(); });
}

tw_status tw_diloco_read_shared(tw_diloco* diloco, const char* name, float* out, size_t count) {
  return with_worker(diloco, [&](Worker& worker) {
    const std::span weights = worker.shared_weights(&require_pointer(name, "name"));
    tw::dist::require(count == weights.size(), "count", count, std::to_string(weights.size()));
    std::ranges::copy(weights, count == 0 ? out : &require_pointer(out, "out"));
  });
}

tw_status tw_diloco_save(const tw_context* context, tw_diloco* diloco, const char* path) {
  return call(context, diloco, &Worker::save, path);
}

tw_status tw_diloco_load(const tw_context* context, tw_diloco* diloco, const char* path) {
  return call(context, diloco, &Worker::load, path);
}
