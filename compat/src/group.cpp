#include "group.h"

#include <string_view>

#include "call.h"

using namespace tc;

namespace {

std::string url_for(tc_dist_backend_t backend, const char* given_url) {
  constexpr std::string_view prefix = "gloo+";
  require(backend != TC_DIST_SINGLE, "SINGLE is for a world of one", TC_ERR_UNSUPPORTED_FAMILY);
  std::string_view url = given_url == nullptr ? "" : given_url;
  if (url.starts_with(prefix)) {
    url.remove_prefix(prefix.size());
  }
  require(url.starts_with("tcp://"), "ranks meet at tcp://HOST:PORT",
          backend == TC_DIST_RING ? TC_ERR_UNSUPPORTED_FAMILY : TC_ERR_INVALID_ARG);
  return std::string(url);
}

// Data that is only moved goes as bytes, so it may have any type.
int64_t bytes_of(size_t count, tc_dtype_t dtype) {
  const size_t size = tc_dtype_size(dtype);
  require(size > 0 && count <= INT64_MAX / size, "the type is unknown or the count too large");
  return static_cast<int64_t>(count * size);
}

template <class Body>
tc_status_t communicate(tc_dist_ctx* group, const Body& body) {
  return guard([&] {
    Call call(given(group).context, nullptr);
    check(body(call));
    call.finish();
  });
}

}  // namespace

tc_status_t tc_dist_init(tc_context* context, tc_dist_backend_t backend, int world_size, int rank,
                         const char* url, tc_dist_ctx** group) {
  return guard([&] {
    tc_dist_ctx*& result = given(group);
    require(rank >= 0 && rank < world_size, "the rank is not in the world");
    require(static_cast<unsigned>(backend) <= TC_DIST_GLOO, "the back end is unknown");
    auto made = std::make_unique<tc_dist_ctx>();
    made->context = &given(context);
    tw_group_args args = tw_default_group_args();
    args.size = made->size = world_size;
    args.rank = made->rank = rank;
    args.avoids_nccl = 1;  // Gloo was asked for, and the ranks may share a GPU
    if (world_size > 1) {
      made->url = url_for(backend, url);
      args.meeting.url = made->url.c_str();
    }
    tw_group* created = nullptr;
    check(tw_group_create(&args, &created));
    made->group = {created, tw_group_destroy};
    result = made.release();
  });
}

tc_status_t tc_dist_finalize(tc_dist_ctx* group) {
  return guard([&] { delete &given(group); });
}

int tc_dist_world_size(const tc_dist_ctx* group) {
  return group == nullptr ? 0 : group->size;
}

int tc_dist_rank(const tc_dist_ctx* group) {
  return group == nullptr ? 0 : group->rank;
}

tc_status_t tc_allreduce(tc_dist_ctx* group, tc_buffer* buffer, size_t count, tc_dtype_t dtype,
                         tc_reduce_op_t reduction) {
  return communicate(group, [&](Call& call) {
    bytes_of(count, dtype);
    const tw_tensor* x = call.write(buffer, to_library(dtype), {static_cast<int64_t>(count)});
    return tw_all_reduce(call.context(), group->group.get(), x, reduction);
  });
}

tc_status_t tc_broadcast(tc_dist_ctx* group, tc_buffer* buffer, size_t count, tc_dtype_t dtype,
                         int root) {
  return communicate(group, [&](Call& call) {
    const tw_tensor* x = call.write(buffer, TW_U8, {bytes_of(count, dtype)});
    return tw_broadcast(call.context(), group->group.get(), x, root);
  });
}

tc_status_t tc_allgather(tc_dist_ctx* group, const tc_buffer* own, tc_buffer* all, size_t count,
                         tc_dtype_t dtype) {
  return communicate(group, [&](Call& call) {
    const int64_t bytes = bytes_of(count, dtype);
    return tw_all_gather(call.context(), group->group.get(), call.read(own, TW_U8, {bytes}),
                         call.write(all, TW_U8, {group->size, bytes}));
  });
}

tc_status_t tc_barrier(tc_dist_ctx* group) {
  return guard([&] { check(tw_barrier(given(group).group.get())); });
}
