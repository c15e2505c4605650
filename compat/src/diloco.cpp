// DiLoCo, with rounds when the caller asks for them.
#include "tensorcore/diloco.h"

#include <cmath>
#include <utility>

#include "call.h"
#include "group.h"
#include "tilewright/diloco.h"

struct tc_diloco_ctx {
  tc_diloco_config config = {};
  std::shared_ptr<tw_group> host;  // rank 0's serves the store
  // Their storage, by name. Holding it keeps each parameter where the library knows it to be.
  std::map<std::string, std::shared_ptr<tw_tiered>> parameters;
  std::shared_ptr<tw_diloco> diloco;
  uint64_t steps = 0;
  int64_t steps_in_round = 0;
  mutable tw_status unreported = TW_OK;  // of a round that ended in a call with no status
};

using namespace tc;

namespace {

void set_method(const tc_diloco_config& config, tw_diloco_args& args) {
  constexpr std::array optimizers = {TW_OUTER_SGD, TW_OUTER_NESTEROV, TW_OUTER_ADAM};
  constexpr std::array exchanges = {TW_EXCHANGE_F32,   TW_EXCHANGE_F16,   TW_EXCHANGE_FP8,
                                    TW_EXCHANGE_TOP_K, TW_EXCHANGE_TOP_K, TW_EXCHANGE_LOW_RANK,
                                    TW_EXCHANGE_SIGN};
  require(static_cast<size_t>(config.outer_optimizer) < optimizers.size(),
          "the optimiser is unknown");
  require(static_cast<size_t>(config.compress) < exchanges.size(), "the compression is unknown",
          TC_ERR_UNSUPPORTED_DTYPE);
  args.inner_steps = config.inner_steps;
  args.outer_optimizer = optimizers.at(config.outer_optimizer);
  args.outer_lr = config.outer_lr;
  // Callers leave what their optimiser does not have at any value.
  if (config.outer_optimizer != TC_DILOCO_OUTER_SGD) {
    args.outer_momentum = config.outer_momentum;
  }
  if (config.outer_optimizer == TC_DILOCO_OUTER_ADAM) {
    args.outer_beta2 = config.outer_beta2;
    args.outer_eps = config.outer_eps;
  }
  args.exchange = exchanges.at(config.compress);
  args.top_k_fraction = config.compress == TC_DILOCO_COMPRESS_TOPK_1PCT ? 0.01 : 0.001;
}

// The interface knows no shapes, and low-rank factors save the most on a square.
tw_tensor as_matrix(const tw_tensor& flat) {
  const int64_t count = flat.shape[0];
  auto columns = static_cast<int64_t>(std::sqrt(count));
  while (count % columns != 0) {
    --columns;
  }
  const std::array shape = {count / columns, columns};
  return tw_dense_tensor(flat.data, flat.dtype, flat.device, 2, shape.data());
}

tw_diloco_status describe(const tc_diloco_ctx& diloco) {
  tw_diloco_status status = {};
  status.struct_size = sizeof status;
  tw_diloco_describe(diloco.diloco.get(), &status);
  return status;
}

void end_round(const tc_diloco_ctx& diloco) {
  if (describe(diloco).is_exchanging != 0) {
    diloco.unreported = tw_diloco_finish_round(nullptr, diloco.diloco.get());
  }
}

tw_diloco_status after_round(const tc_diloco_ctx* diloco) {
  if (diloco == nullptr) {
    return {};
  }
  end_round(*diloco);
  return describe(*diloco);
}

}  // namespace

tc_status_t tc_diloco_init(tc_dist_ctx* group, const tc_diloco_config* config,
                           tc_diloco_ctx** diloco) {
  return guard([&] {
    tc_diloco_ctx*& result = given(diloco);
    auto made = std::make_unique<tc_diloco_ctx>();
    made->config = given(config);
    tw_diloco_args args = tw_default_diloco_args();
    set_method(*config, args);
    std::string url;
    if (tc_dist_world_size(group) > 1) {
      url = group->url + "/diloco" + std::to_string(group->dilocos++);
      args.meeting.url = url.c_str();
      args.rank = group->rank;
      args.workers = group->size;
      args.least_workers = config->tolerate_dropouts ? 1 : group->size;
      made->host = group->group;
    }
    tw_diloco* created = nullptr;
    check(tw_diloco_create(&args, &created));
    made->diloco = {created, tw_diloco_destroy};
    result = made.release();
  });
}

tc_status_t tc_diloco_finalize(tc_diloco_ctx* diloco) {
  return guard([&] {
    const std::unique_ptr<tc_diloco_ctx> owned(&given(diloco));
    end_round(*owned);
    check(owned->unreported);
  });
}

tc_status_t tc_diloco_add_parameter(tc_diloco_ctx* diloco, const char* name, tc_buffer* parameter,
                                    size_t count, tc_dtype_t dtype) {
  return guard([&] {
    auto& parameters = given(diloco).parameters;
    require(dtype <= TC_DTYPE_F32, "a parameter is f16, bf16 or f32", TC_ERR_UNSUPPORTED_DTYPE);
    const tw_tensor view =
        as_matrix(view_of(parameter, to_library(dtype), {static_cast<int64_t>(count)}));
    std::string key = name == nullptr ? "" : name;
    while (key.empty() || parameters.contains(key)) {
      key.append("#").append(std::to_string(parameters.size()));
    }
    check(tw_diloco_set_parameter(diloco->diloco.get(), key.c_str(), &view));
    const std::scoped_lock lock(parameter->mutex);
    parameters.emplace(key, parameter->storage);
  });
}

tc_status_t tc_diloco_step(tc_diloco_ctx* diloco, bool* is_due) {
  return guard([&] {
    bool& result = given(is_due);
    ++given(diloco).steps;
    result = ++diloco->steps_in_round >= diloco->config.inner_steps;
  });
}

tc_status_t tc_diloco_apply_outer(tc_diloco_ctx* diloco) {
  return guard([&] {
    check(std::exchange(given(diloco).unreported, TW_OK));
    const auto round = diloco->config.async_overlap ? tw_diloco_begin_round : tw_diloco_sync;
    check(round(nullptr, diloco->diloco.get()));
    diloco->steps_in_round = 0;
  });
}

uint64_t tc_diloco_inner_steps_completed(const tc_diloco_ctx* diloco) {
  return diloco == nullptr ? 0 : diloco->steps;
}

uint64_t tc_diloco_outer_steps_completed(const tc_diloco_ctx* diloco) {
  return after_round(diloco).rounds;
}

double tc_diloco_last_outer_step_seconds(const tc_diloco_ctx* diloco) {
  return after_round(diloco).seconds;
}

double tc_diloco_last_outer_bytes_sent(const tc_diloco_ctx* diloco) {
  return static_cast<double>(after_round(diloco).bytes_sent);
}
