// The tuner's parts that the command cannot be made to show. tests/python/test_tune.py has the
// rest.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "core/device.h"
#include "core/error.h"
#include "select/config_text.h"
#include "select/gemm_pick.h"
#include "select/gpus.h"
#include "select/tuned_picks.h"
#include "tune/tuner/candidates.h"
#include "tune/tuner/worker.h"

namespace tw::tune {
namespace {

using select::MatmulKey;

TEST(TunerWorker, RecordsACrashAndAHangAndGoesOn) {
  const std::filesystem::path folder = testing::TempDir() + "tuner-" + std::to_string(getpid());
  const int status = Worker::supervise(folder, [](Worker& worker) {
    worker.attempt({"d", "p", "first"}, 60, [](Attempt& attempt) { attempt.seconds = getpid(); });
    worker.attempt({"d", "p", "crashes"}, 60, [](Attempt&) { std::raise(SIGSEGV); });
    worker.attempt({"d", "p", "hangs"}, 1, [](Attempt&) { pause(); });
    worker.attempt({"d", "p", "faults"}, 60, [](Attempt&) { fail(TW_ERROR_DEVICE, "a\tfault"); });
    worker.attempt({"d", "p", "declines"}, 60, [](Attempt&) { fail(TW_ERROR_ARGUMENT, "no"); });
    worker.attempt({"d", "p", "last"}, 60, [](Attempt& attempt) { attempt.seconds = getpid(); });
    return 7;
  });
  const auto attempts = Journal(folder).attempts.at({"d", "p"});
  Worker::supervise(folder, [](Worker& worker) {
    return worker.attempt({"d", "p", "hangs"}, 60, [](Attempt&) {}).is_failure() ? 1 : 0;
  });
  EXPECT_EQ(Journal(folder).attempts.at({"d", "p"}).at("hangs").outcome, Outcome::passed)
      << "a new command tries again";
  remove_all(folder);
  EXPECT_EQ(status, 7);
  EXPECT_EQ(attempts.at("crashes").outcome, Outcome::crashed);
  EXPECT_EQ(attempts.at("hangs").outcome, Outcome::hung);
  EXPECT_EQ(attempts.at("faults").outcome, Outcome::crashed);
  EXPECT_EQ(attempts.at("faults").detail, "a fault");
  EXPECT_FALSE(attempts.at("declines").is_failure());
  EXPECT_EQ(attempts.at("last").outcome, Outcome::passed);
  EXPECT_NE(attempts.at("first").seconds, attempts.at("last").seconds);  // it did not run again
}

TEST(TunerWorker, TakesNoSuspendedRunForAHungOne) {
  const std::filesystem::path folder = testing::TempDir() + "paused-" + std::to_string(getpid());
  const pid_t command = fork();
  if (command == 0) {
    setpgid(0, 0);
    _exit(Worker::supervise(folder, [](Worker& worker) {
      return worker.attempt({"d", "p", "k"}, 0.5, [](Attempt&) { kill(0, SIGSTOP); }).is_failure()
                 ? 1
                 : 0;
    }));
  }
  int status = -1;
  waitpid(command, &status, WUNTRACED);
  usleep(700'000);
  kill(-command, SIGCONT);
  waitpid(command, &status, 0);
  remove_all(folder);
  EXPECT_EQ(status, 0);
}

// These lines are as users have stored them, so they must keep their meaning.
TEST(TunedPicks, OfVersionOneMeanWhatTheyDid) {
  const auto fields = [](const char* name) {
    const GemmConfig c = select::parse_config(name, test::h100());
    return std::vector{c.tile_m,      c.tile_n, c.tile_k,    c.warps_m,   c.warps_n,   c.teams,
                       c.store_slots, c.stages, c.cluster_m, c.cluster_n, c.cluster_k, c.slices,
                       c.stream_k,    c.band,   c.prefetch,  c.swap};
  };
  EXPECT_THAT(fields("hopper tile_m=64 tile_n=128 tile_k=64"),
              testing::ElementsAre(64, 128, 64, 4, 1, 1, 2, 4, 1, 1, 1, 1, 0, 8, 0, 0));
  EXPECT_THAT(
      fields("portable tile_m=16 tile_n=32 tile_k=8 warps_m=2 warps_n=3 teams=2 store_slots=1 "
             "stages=5 "
             "cluster_m=2 cluster_n=4 cluster_k=6 slices=7 stream_k=9 band=10 prefetch=11 swap=1"),
      testing::ElementsAre(16, 32, 8, 2, 3, 2, 1, 5, 2, 4, 6, 7, 9, 10, 11, 1));

  const std::filesystem::path folder = testing::TempDir() + "stored-" + std::to_string(getpid());
  create_directories(folder);
  std::ofstream(folder / "journal.txt")
      << "tilewright-journal 1\nattempt\tgpu\tlabel\tkernel\tpassed\t2e-05\t\n"
         "winner\tgpu\tlabel\tfile:1\t0123abcd\tkey\t64\tuntuned\t3e-05\tkernel\t2e-"
         "05\tname\tedit\thash\t1e-05\n";
  const Journal journal(folder);
  remove_all(folder);
  EXPECT_EQ(journal.attempts.at({"gpu", "label"}).at("kernel").seconds, 2e-5);
  const Winner& winner = journal.winners.at({"gpu", "label"});
  EXPECT_EQ(std::tie(winner.key, winner.kernel, winner.edit), std::tuple("key", "kernel", "edit"));
}

TEST(TunedPicks, TellTheTypesOfBApart) {
  const auto kind = [](DType b_dtype) {
    const Problem problem = {.label = "", .matmul = {.dtype = DType::bf16, .b_dtype = b_dtype}};
    return Testbed(cpu_device, problem, false).probe().key.kind;
  };
  EXPECT_NE(kind(DType::e4m3), kind(DType::e5m2));
}

TEST(TunedPicks, ServeTheNearestSizesOfTheirOwnKindAndDevice) {
  select::TunedPicks picks;
  picks.add("gpu", {"kind", {100, 100, 100, 1}}, "small edit=file");
  picks.add("gpu", {"kind", {140, 100, 100, 1}}, "large");
  const auto find = [&](const char* device, const MatmulKey& key) {
    return picks.find(device, key).value_or(select::TunedPicks::Found{"none", false}).kernel;
  };
  EXPECT_EQ(find("gpu", {"kind", {100, 100, 100, 1}}), "small edit=file");
  EXPECT_EQ(find("gpu", {"kind", {110, 90, 101, 1}}), "small");
  EXPECT_EQ(find("gpu", {"kind", {210, 100, 100, 1}}), "large");
  EXPECT_EQ(find("gpu", {"kind", {211, 100, 100, 1}}), "none");
  EXPECT_EQ(find("gpu", {"kind", {100, 100, 100, 2}}), "none");
  EXPECT_EQ(find("gpu", {"kind", {100, 100, 0, 1}}), "none");
  EXPECT_EQ(find("gpu", {"kind bias", {100, 100, 100, 1}}), "none");
  EXPECT_EQ(find("other", {"kind", {100, 100, 100, 1}}), "none");
}

MatmulCase random_case(Random& random) {
  const auto layout = [&] {
    return Layout{.transposed = random.one_in(2), .padding = random.between(0, 1)};
  };
  const auto maybe = [&](const Addend& addend) {
    return random.one_in(3) ? std::optional(addend) : std::nullopt;
  };
  const int64_t m = random.one_in(4) ? 1 : 8 * random.between(1, 4);
  const int64_t n = random.between(2, 33);
  const Sizes batch = random.one_in(3) ? Sizes{3} : Sizes{};
  return {.m = m,
          .n = n,
          .k = 64,
          .dtype = random.one_in(2) ? DType::bf16 : DType::e4m3,
          .b_dtype = random.one_in(2) ? DType::bf16 : DType::e5m2,
          .a_batch = batch,
          .b_batch = batch,
          .a = layout(),
          .b = layout(),
          .out = layout(),
          .bias = maybe({random.one_in(2) ? Sizes{n} : Sizes{m, 1}}),
          .activation = static_cast<tw_activation>(random.between(0, TW_ACTIVATION_SWISH)),
          .scale_a = maybe({{m, 2}}),
          .scale_b = maybe({{n}}),
          .b_is_sparse = random.one_in(4),
          .pre_activation = maybe({}),
          .has_amax = random.one_in(4)};
}

TEST(TunerLog, MakesUpACallWithTheKeyThatWasLogged) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const Problem real = {.label = "", .matmul = random_case(random)};
    const std::string logged = Testbed(cpu_device, real, false).probe().key.text();
    Testbed made_up(cpu_device, logged_problem(MatmulKey::parse(logged)), false);
    EXPECT_EQ(made_up.probe().key.text(), logged);
  }
}

TEST(TunerCandidates, CanAllRunAndTakeInTheForks) {
  std::mt19937 random(2);
  const std::set<Fork> forks = {{.tile_m = 48, .tile_n = 320, .tile_k = 16, .splits = 17},
                                {.band = 5}};
  int forked = 0;
  for (const select::GpuTarget& target : {test::h100(), test::a100(), test::mi300x()}) {
    for (int round = 0; round < 30; ++round) {
      const select::GemmShape shape = test::random_shape(random, DType::bf16);
      const std::string untuned = select::config_name(select::pick_gemm(shape, target, "").config);
      std::vector<std::string> names = gpu_candidates(untuned, shape, target, forks);
      EXPECT_EQ(names.front(), untuned);
      std::ranges::copy(gpu_neighbours(untuned, shape, target), std::back_inserter(names));
      for (const std::string& name : names) {
        forked += select::pick_gemm(shape, target, name).config.band == 5 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(forked, 30);
}

TEST(TunerCandidates, TakeInAForkOfStreamKHoweverHopeless) {
  const select::GemmShape shape = {.m = 512, .n = 512, .k = 512, .a = {}, .b = {}};
  EXPECT_THAT(gpu_candidates("", shape, test::h100(), {{.stream_k = 2}}),
              testing::Contains(testing::HasSubstr("stream_k=2")));
}

}  // namespace
}  // namespace tw::tune
