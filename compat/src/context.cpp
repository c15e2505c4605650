// The process's context, its choice of device, and streams.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "handles.h"

struct tc_context {
  std::mutex mutex;
  int references = 0;
  std::shared_ptr<tc::Place> place;
  std::map<std::pair<int, int>, std::shared_ptr<tc::Place>> places;  // all that it has used
};

namespace tc {
namespace {

// Never destroyed, as other destructors may still call at exit.
tc_context& the_context() {
  static auto& context = *new tc_context;
  return context;
}

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

// tensorcore's own switches.
bool is_turned_off(const std::string& vendor) {
  return variable("TC_DISABLE_" + vendor + "_GEMM") == "1" ||
         variable("TC_" + vendor + "_GEMM") == "0" || variable("TC_USE_" + vendor + "_GEMM") == "0";
}

tw_device first_device() {
  if (const std::string name = variable("TENSORCORE_DEVICE"); !name.empty()) {
    tw_device device = cpu;
    check(tw_device_parse(name.c_str(), &device));
    return device;
  }
  for (const auto& [kind, vendor] : {std::pair{TW_CUDA, "CUDA"}, std::pair{TW_HIP, "HIP"}}) {
    tw_device_info info = {};
    info.struct_size = sizeof info;
    if (!is_turned_off(vendor) && tw_device_describe({kind, 0}, &info) == TW_OK) {
      return {kind, 0};
    }
  }
  return cpu;
}

void move_to(tc_context& context, tw_device device) {
  std::shared_ptr<Place>& place = context.places[{device.kind, device.index}];
  if (!place) {
    place = std::make_shared<Place>(device);
  }
  context.place = place;
}

std::unique_lock<std::mutex> lock_initialized(tc_context* context) {
  std::unique_lock lock(the_context().mutex);
  require(context == &the_context() && context->references > 0,
          "the context is null or has been shut down", TC_ERR_NOT_INITIALIZED);
  return lock;
}

std::shared_ptr<tw_tiers> create_tiers(tw_device device) {
  tw_tiers_args args = tw_default_tiers_args(device);
  args.is_managed = 1;
  tw_tiers* tiers = nullptr;
  check(tw_tiers_create(&args, &tiers));
  return {tiers, tw_tiers_destroy};
}

}  // namespace

Place::Place(tw_device where) : device(where), tiers(create_tiers(where)) {}

Block Place::lend(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      spare_, [&](const Block& block) { return block.get_deleter().bytes >= bytes; });
  if (found == spare_.end()) {
    void* data = nullptr;
    check(tw_buffer_allocate(device, bytes, &data));
    return {data, {device, bytes}};
  }
  Block block = std::move(*found);
  spare_.erase(found);
  return block;
}

void Place::take_back(Block block) {
  constexpr size_t most_bytes = 16 << 20;
  constexpr size_t most_blocks = 12;
  const std::scoped_lock lock(mutex_);
  if (block.get_deleter().bytes <= most_bytes) {
    spare_.push_back(std::move(block));
  }
  if (spare_.size() > most_blocks) {
    spare_.erase(spare_.begin());
  }
}

std::shared_ptr<Place> place_of(tc_context* context) {
  const auto lock = lock_initialized(context);
  return context->place;
}

void select_device(tc_context* context, tw_device device) {
  const auto lock = lock_initialized(context);
  move_to(*context, device);
}

}  // namespace tc

using namespace tc;

tc_status_t tc_init(tc_context** context) {
  bool is_first = false;
  const tc_status_t status = guard([&] {
    tc_context*& result = given(context);
    tc_context& only = the_context();
    const std::scoped_lock lock(only.mutex);
    is_first = only.references == 0;
    if (is_first) {
      move_to(only, first_device());
    }
    ++only.references;
    result = &only;
  });
  return status != TC_OK || is_first ? status : TC_ERR_ALREADY_INITIALIZED;
}

tc_status_t tc_shutdown(tc_context* context) {
  return guard([&] {
    const std::scoped_lock lock(the_context().mutex);
    require(context == &the_context() && context->references > 0, "the context is not in use");
    if (--context->references == 0) {
      context->place = nullptr;
      context->places.clear();
    }
  });
}

tc_status_t tc_stream_create(tc_context* context, tc_stream** stream) {
  return guard([&] {
    tc_stream*& result = given(stream);
    const std::shared_ptr<Place> place = place_of(&given(context));
    auto made = std::make_unique<tc_stream>(tc_stream{place, tw_default_context(place->device)});
    check(tw_stream_create(place->device, &made->context.stream));
    result = made.release();
  });
}

tc_status_t tc_stream_destroy(tc_context* context, tc_stream* stream) {
  return guard([&] {
    given(context);
    const std::unique_ptr<tc_stream> owned(&given(stream));
    const tw_status last_work = tw_synchronize(&owned->context);
    check(tw_stream_destroy(owned->context.device, owned->context.stream));
    check(last_work);
  });
}

tc_status_t tc_stream_sync(tc_stream* stream) {
  return guard([&] { check(tw_synchronize(&given(stream).context)); });
}
