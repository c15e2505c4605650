// The C functions of groups.
#include "api/boundary.h"
#include "core/device.h"
#include "core/overlap.h"
#include "dist/group/group.h"
#include "dist/staging.h"

struct tw_group : tw::dist::Group {
  using Group::Group;
};

namespace tw::dist {
namespace {

void require_rank(int rank, int size, const char* name) {
  if (rank < 0 || rank >= size) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected 0 to {}", name, rank, size - 1);
  }
}

void require_reducible(const Tensor& x, int32_t reduction) {
  if (reduction < TW_REDUCE_SUM || reduction > TW_REDUCE_MIN) {
    fail(TW_ERROR_ARGUMENT, "reduction is {}; expected a tw_reduction", reduction);
  }
  const TypeKind kind = x.type().kind;
  if (kind != TypeKind::common_float && kind != TypeKind::f64 && kind != TypeKind::integer) {
    fail(TW_ERROR_TYPE, "x has type {}; expected f32, f16, bf16, f64, i8, u8, i32 or i64",
         x.type().name);
  }
}

// `part` must be one rank's worth of `whole`: apart from it, or this rank's own.
void require_part(const Group& group, const Tensor& part, const Tensor& whole) {
  whole.require_type(part.dtype());
  whole.require_device(part.device());
  const int64_t count = element_count(whole);
  if (count % group.size() != 0 || count / group.size() != element_count(part)) {
    fail(TW_ERROR_ARGUMENT, "{} has {} elements; expected {} times the {} of {}", whole.name(),
         count, group.size(), element_count(part), part.name());
  }
  const auto* own = static_cast<const std::byte*>(whole.data()) + group.rank() * dense_bytes(part);
  if (!is_dense(part) || !is_dense(whole) || part.data() != own) {
    require_apart(whole, part);
  }
}

void run(const tw_context* context, Group& group, Collective call, const Tensor& x,
         const Tensor& out) {
  const api::Call where = api::read_context(context, x.device());
  x.require_device(where.device);
  api::backend_for(where.device);
  require_distinct_elements(out);
  call.dtype = x.dtype();
  call.count = element_count(x);
  api::set_last_kernel(group.run(call, x, out, where.context.stream));
}

}  // namespace
}  // namespace tw::dist

using tw::Tensor;
using tw::api::guard;
using tw::api::require_pointer;
using tw::dist::Kind;

tw_status tw_group_create(const tw_group_args* args, tw_group** group) {
  return guard([&] {
    tw::api::require_struct(args, "args");
    require_pointer(group, "group");
    tw::dist::require_place(args->meeting, args->size, "size");
    tw::dist::require_rank(args->rank, args->size, "rank");
    *group = new tw_group(*args);
  });
}

void tw_group_destroy(tw_group* group) {
  delete group;
}

uint64_t tw_group_bytes_sent(tw_group* group) {
  return group == nullptr ? 0 : group->bytes_sent();
}

tw_status tw_all_reduce(const tw_context* context, tw_group* group, const tw_tensor* x,
                        int32_t reduction) {
  return guard([&] {
    const Tensor tensor(x, "x");
    tw::dist::require_reducible(tensor, reduction);
    tw::dist::run(context, require_pointer(group, "group"),
                  {.kind = Kind::all_reduce, .reduction = reduction}, tensor, tensor);
  });
}

tw_status tw_broadcast(const tw_context* context, tw_group* group, const tw_tensor* x,
                       int32_t root) {
  return guard([&] {
    const Tensor tensor(x, "x");
    tw::dist::require_rank(root, require_pointer(group, "group").size(), "root");
    tw::dist::run(context, *group, {.kind = Kind::broadcast, .root = root}, tensor, tensor);
  });
}

tw_status tw_all_gather(const tw_context* context, tw_group* group, const tw_tensor* x,
                        const tw_tensor* out) {
  return guard([&] {
    const Tensor part(x, "x");
    const Tensor whole(out, "out");
    tw::dist::require_part(require_pointer(group, "group"), part, whole);
    tw::dist::run(context, *group, {.kind = Kind::all_gather}, part, whole);
  });
}

tw_status tw_reduce_scatter(const tw_context* context, tw_group* group, const tw_tensor* x,
                            const tw_tensor* out, int32_t reduction) {
  return guard([&] {
    const Tensor whole(x, "x");
    const Tensor part(out, "out");
    tw::dist::require_reducible(whole, reduction);
    tw::dist::require_part(require_pointer(group, "group"), part, whole);
    tw::dist::run(context, *group, {.kind = Kind::reduce_scatter, .reduction = reduction}, whole,
                  part);
  });
}

tw_status tw_barrier(tw_group* group) {
  return guard([&] { require_pointer(group, "group").barrier(); });
}
