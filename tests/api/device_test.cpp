// The C functions around the ops: version, devices, buffers, copies, streams and threads.
#include "core/device.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>

#include "api/refusal.h"
#include "tune/resources.h"

namespace tw::test {
namespace {

TEST(Version, IsTheHeaders) {
  EXPECT_EQ(tw_version(),
            fmt::format("{}.{}.{}", TW_VERSION_MAJOR, TW_VERSION_MINOR, TW_VERSION_PATCH));
}

TEST(Types, HaveNamesAndSizes) {
  EXPECT_STREQ(tw_dtype_name(TW_BF16), "bf16");
  EXPECT_EQ(tw_dtype_size(TW_BF16), 2);
  for (const int32_t unknown : {-1, 0, 1000}) {
    EXPECT_EQ(tw_dtype_name(unknown), nullptr);
    EXPECT_EQ(tw_dtype_size(unknown), 0);
  }
}

TEST(Devices, NamesAreRead) {
  const std::vector<std::pair<const char*, tw_device>> names = {{"cpu", cpu_device},
                                                                {"cuda", {TW_CUDA, 0}},
                                                                {"CUDA:3", {TW_CUDA, 3}},
                                                                {"hip:1", {TW_HIP, 1}}};
  tw_device device = {};
  for (const auto& [name, expected] : names) {
    ASSERT_EQ(tw_device_parse(name, &device), TW_OK) << name;
    EXPECT_EQ(device, expected) << name;
  }
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"}) {
    EXPECT_TRUE(refused(tw_device_parse(name, &device), TW_ERROR_ARGUMENT, "expected cpu, cuda"));
  }
  EXPECT_TRUE(refused(tw_device_parse(nullptr, &device), TW_ERROR_ARGUMENT, "name is null"));
  EXPECT_TRUE(refused(tw_device_parse("cpu", nullptr), TW_ERROR_ARGUMENT, "device is null"));
}

TEST(Devices, AreCounted) {
  EXPECT_EQ(tw_device_count(TW_CPU), 1);
  EXPECT_EQ(tw_device_count(7), 0);
  EXPECT_STREQ(tw_last_error(), "kind is 7; expected a tw_device_kind");
}

TEST(Devices, ThatAreMissingAreRefused) {
  for (const tw_device device : {tw_device{TW_CPU, 1}, {TW_CUDA, 9999}, {TW_HIP, -1}, {7, 0}}) {
    void* handle = nullptr;
    const tw_context context = tw_default_context(device);
    EXPECT_EQ(tw_buffer_allocate(device, 16, &handle), TW_ERROR_NO_DEVICE);
    EXPECT_EQ(tw_stream_create(device, &handle), TW_ERROR_NO_DEVICE);
    EXPECT_EQ(tw_synchronize(&context), TW_ERROR_NO_DEVICE);
    EXPECT_EQ(handle, nullptr);
  }
}

TEST(Threads, CountIsSetAndRestored) {
  const int32_t initial = tw_thread_count();
  EXPECT_GE(initial, 1);
  ASSERT_EQ(tw_set_thread_count(initial + 1), TW_OK);
  EXPECT_TRUE(refused(tw_set_thread_count(-1), TW_ERROR_ARGUMENT, "the thread count is -1"));
  EXPECT_TRUE(refused(tw_set_thread_count(1 << 30), TW_ERROR_ARGUMENT, "expected 0 to"));
  EXPECT_EQ(tw_thread_count(), initial + 1);
  ASSERT_EQ(tw_set_thread_count(0), TW_OK);
  EXPECT_EQ(tw_thread_count(), initial);
}

class Device : public testing::TestWithParam<tw_device> {};

INSTANTIATE_TEST_SUITE_P(, Device, testing::ValuesIn(tune::available_devices()),
                         [](const testing::TestParamInfo<tw_device>& device) {
                           std::string name = device_name(device.param);
                           std::erase(name, ':');
                           return name;
                         });

TEST_P(Device, IsDescribed) {
  tw_device_info info = tune::describe(GetParam());
  EXPECT_STRNE(info.name, "");
  EXPECT_STRNE(info.target, "");
  EXPECT_EQ(tune::kernel_families(GetParam()).back(), "portable");
  EXPECT_GT(info.processors, 0);
  EXPECT_GT(info.memory_bytes, info.cache_bytes);
  info.struct_size = 0;
  EXPECT_TRUE(refused(tw_device_describe(GetParam(), &info), TW_ERROR_ARGUMENT, "struct_size"));
}

TEST_P(Device, BuffersAreAligned) {
  for (const size_t bytes : {1, 255, 100'001}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tune::allocate(GetParam(), bytes).get()) % 256, 0);
  }
  EXPECT_EQ(tune::allocate(GetParam(), 0), nullptr);
  EXPECT_EQ(tw_buffer_free(GetParam(), nullptr), TW_OK);
}

TEST_P(Device, RunningOutOfMemoryIsReportedAndHarmless) {
  for (const size_t bytes : {size_t{1} << 60, SIZE_MAX}) {
    void* buffer = nullptr;
    EXPECT_TRUE(refused(tw_buffer_allocate(GetParam(), bytes, &buffer), TW_ERROR_MEMORY, "memory"));
    EXPECT_EQ(buffer, nullptr);
  }
  EXPECT_NE(tune::allocate(GetParam(), 16), nullptr);
}

TEST_P(Device, CopiesKeepTheirStreamsOrder) {
  std::vector<int32_t> sent(100'000);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<int32_t> received(sent.size());
  const size_t bytes = sent.size() * sizeof(int32_t);
  const tune::Buffer first = tune::allocate(GetParam(), bytes);
  const tune::Buffer second = tune::allocate(GetParam(), bytes);
  const tune::Stream stream(GetParam());
  const tw_context context = stream.context();
  ASSERT_EQ(tw_copy(&context, first.get(), sent.data(), bytes), TW_OK);
  ASSERT_EQ(tw_copy(&context, second.get(), first.get(), bytes), TW_OK);
  ASSERT_EQ(tw_copy(&context, received.data(), second.get(), bytes), TW_OK);
  ASSERT_EQ(tw_synchronize(&context), TW_OK);
  EXPECT_TRUE(received == sent);
}

TEST_P(Device, BadCopiesAreRefused) {
  const tw_context context = tw_default_context(GetParam());
  const tune::Buffer buffer = tune::allocate(GetParam(), 32);
  std::byte* bytes = buffer.get();
  EXPECT_TRUE(refused(tw_copy(nullptr, bytes, bytes + 8, 8), TW_ERROR_ARGUMENT, "context is null"));
  EXPECT_TRUE(refused(tw_copy(&context, nullptr, bytes, 8), TW_ERROR_ARGUMENT, "to is null"));
  EXPECT_TRUE(refused(tw_copy(&context, bytes, nullptr, 8), TW_ERROR_ARGUMENT, "from is null"));
  EXPECT_TRUE(refused(tw_copy(&context, bytes, bytes + 7, 8), TW_ERROR_ARGUMENT, "to overlaps"));
  EXPECT_EQ(tw_copy(&context, nullptr, nullptr, 0), TW_OK);
}

}  // namespace
}  // namespace tw::test
