#include "gpu/matmul_kernels.h"

#include <fmt/format.h>

#include "core/dtype.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

template <class Enum>
const char* name_of(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<size_t>(value)];
}

std::string layout_source(const GemmLayout& layout) {
  return fmt::format(
      "GemmLayout{{.a_k_major = {}, .b_k_major = {}, .store = GemmStore::{}, "
      ".summing = GemmSumming::{}, .finish = GemmFinish::{}, .is_grouped = {}, "
      ".is_conditional = {}, .is_streamed = {}, .gathers_a = {}, .gathers_b = {}}}",
      layout.a_k_major, layout.b_k_major, name_of(layout.store, {"tma", "rows", "columns"}),
      name_of(layout.summing, {"direct", "promoted", "block_scaled", "column_scaled", "split"}),
      name_of(layout.finish, {"basic", "scaled", "whole"}), layout.is_grouped,
      layout.is_conditional, layout.is_streamed, layout.gathers_a, layout.gathers_b);
}

std::string operand_source(const select::GemmPlan& plan) {
  const char* a = info(plan.a_dtype).source_name;
  if (plan.config.loop == MainLoop::portable && info(plan.a_dtype).kind == TypeKind::small_float) {
    return fmt::format("NativeFp8<{}, {}>", small_float_format(plan.a_dtype).exponent_bits,
                       small_float_format(plan.b_dtype).exponent_bits);
  }
  if (plan.a_dtype != plan.b_dtype) {
    return fmt::format("hopper::Mixed<{}, {}>", a, info(plan.b_dtype).source_name);
  }
  return plan.config.loop == MainLoop::hopper && plan.a_dtype == DType::f32 ? "hopper::TF32" : a;
}

}  // namespace

KernelSource gemm_kernel(const select::GemmPlan& plan) {
  const GemmConfig& config = plan.config;
  const char* loop = select::loop_name(config.loop);
  return {fmt::format("tw_gemm_{}_{}_{}x{}", loop, info(plan.a_dtype).name, config.tile_m,
                      config.tile_n),
          fmt::format("{}/gemm.h", loop),
          fmt::format("{}::Gemm<{}, {}, {}, {}>", loop, operand_source(plan),
                      info(plan.out_dtype).source_name, layout_source(plan.layout),
                      select::config_source(config))};
}

KernelSource add_slices_kernel(const select::GemmShape& shape) {
  // That of f32 may be conditional, which takes the extras too.
  const bool is_whole = shape.finish != GemmFinish::basic || shape.dtype == DType::f32;
  const TypeInfo& out = info(shape.out_dtype);
  return {fmt::format("tw_add_slices_{}", out.name), "portable/add_slices.h",
          fmt::format("portable::AddSlices<{}, {}, GemmFinish::{}>",
                      info(info(shape.dtype).sum).source_name, out.source_name,
                      is_whole ? "whole" : "basic")};
}

KernelSource decode_kernel(DType from, DType to, bool splits) {
  return {fmt::format("tw_decode_{}", info(from).name), "portable/decode.h",
          fmt::format("portable::Decode<DType::{}, {}>", info(from).name,
                      splits ? "portable::SplitF32" : info(to).source_name)};
}

KernelSource schedule_groups_kernel() {
  return {"tw_schedule_groups", "portable/schedule_groups.h", "portable::ScheduleGroups"};
}

}  // namespace tw::gpu
