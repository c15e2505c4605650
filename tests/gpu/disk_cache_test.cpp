#include "gpu/disk_cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

namespace tw::test {
namespace {

namespace fs = std::filesystem;

class DiskCache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  std::string fetch(const std::string& type = "A", const std::string& target = "sm_90a") {
    return gpu::cached_binary(folder, {"kernel", "header.h", type}, {target}, [&] {
      ++compiles;
      return binary;
    });
  }

  [[nodiscard]] fs::path only_entry() const {
    const std::vector<fs::path> files(fs::directory_iterator(folder), {});
    EXPECT_EQ(files.size(), 1);
    return files.at(0);
  }

  fs::path folder = testing::TempDir() + "tilewright-cache-" + std::to_string(getpid());
  std::string binary = std::string("\n\0\r\n", 4) + std::string(300000, 'x');
  int compiles = 0;
};

TEST_F(DiskCache, CompilesOnce) {
  EXPECT_EQ(fetch(), binary);
  EXPECT_EQ(fetch(), binary);
  EXPECT_EQ(compiles, 1);
}

TEST_F(DiskCache, KeepsInstancesAndTargetsApart) {
  fetch("A", "sm_90a");
  fetch("B", "sm_90a");
  fetch("A", "sm_80");
  EXPECT_EQ(compiles, 3);
}

TEST(SourceDigest, CoversTheHeadersThatAKernelIncludesAndNoOthers) {
  std::vector<std::string> names;
  for (const gpu::SourceFile* header : gpu::included_headers({"kernel", "portable/gemm.h", "A"})) {
    names.emplace_back(header->name);
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"portable/gemm.h", "prelude/amd_matrix.h"}));
  EXPECT_THAT(names, testing::Not(testing::Contains("hopper/gemm.h")));
}

TEST_F(DiskCache, ServesAnyKindThatTheGpuCanLoad) {
  const gpu::KernelSource kernel = {"kernel", "header.h", "A"};
  ASSERT_FALSE(gpu::store_binary(folder, kernel, "older", binary));
  EXPECT_EQ(gpu::cached_binary(folder, kernel, {"newer", "older"}, [] { return ""; }), binary);
}

TEST_F(DiskCache, ReplacesAnEntryThatWasCutShort) {
  fetch();
  for (const int size : {0, 10, 53, 1000}) {
    fs::resize_file(only_entry(), size);
    compiles = 0;
    EXPECT_EQ(fetch(), binary);
    EXPECT_EQ(fetch(), binary);
    EXPECT_EQ(compiles, 1) << size;
  }
}

TEST_F(DiskCache, WorksWhereItCannotWrite) {
  std::ofstream(folder) << "a file in the folder's place";
  EXPECT_EQ(fetch(), binary);
  EXPECT_EQ(fetch(), binary);
  EXPECT_EQ(compiles, 2);
}

TEST_F(DiskCache, EightProcessesShareAColdFolder) {
  std::vector<pid_t> children;
  for (int child = 0; child < 8; ++child) {
    children.push_back(fork());
    if (children.back() == 0) {
      _exit(fetch() == binary ? 0 : 1);
    }
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(only_entry().extension(), ".kernel");
  EXPECT_EQ(fetch(), binary);
  EXPECT_EQ(compiles, 0);
}

}  // namespace
}  // namespace tw::test
