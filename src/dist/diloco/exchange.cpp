#include "dist/diloco/exchange.h"

#include <algorithm>
#include <array>

namespace tw::dist {
namespace {

constexpr size_t stage_bytes = 4 << 20;

class Exchange {
 public:
  Exchange(const Plan& plan, Mesh& mesh, const Codec& codec)
      : plan_(plan), mesh_(mesh), codec_(codec), me_(mesh.rank()), owned_(mesh.size()) {
    for (int seat = 0; seat < mesh.size(); ++seat) {
      if (plan.holds_state(seat)) {
        holders_.push_back(seat);
      }
      if (plan.contributes(seat)) {
        contributors_.push_back(seat);
        outcome_.new_steps = std::max(outcome_.new_steps, plan.seats[seat].new_steps);
      }
    }
    outcome_.workers = mesh.size();
    outcome_.contributors = static_cast<int>(contributors_.size());
    outcome_.contributed = plan.contributes(me_);
    outcome_.mean.resize(contributors_.empty() ? 0 : codec.bytes());
    if (contributors_.size() < plan.seats.size()) {
      stages_ += static_cast<int>(codec.bytes() / stage_bytes);
    }
    deal_blocks();
  }

  Outcome run(const SharedState& state, std::span<const float> change) {
    if (!plan_.holds_state(me_)) {
      outcome_.state = {plan_.source.rounds, plan_.source.steps, Floats(state.values.size())};
    }
    if (outcome_.contributed) {
      outcome_.residual.resize(codec_.is_exact() ? 0 : change.size());
      encode_for_others(change);
      average(change, scatter());
    } else if (!contributors_.empty()) {
      follow_progress();
    }
    gather();
    // Last, so that those who are done with it wait for the verdict, and not on a silent link.
    if (outcome_.state) {
      receive_state(*outcome_.state);
    } else {
      send_state(state);
    }
    return std::move(outcome_);
  }

 private:
  void deal_blocks() {
    std::span<const Block> rest = codec_.blocks();
    for (size_t index = 0; index < contributors_.size(); ++index) {
      const size_t end = codec_.bytes() * (index + 1) / contributors_.size();
      const auto next = std::ranges::partition_point(
          rest, [&](const Block& block) { return block.offset + block.bytes / 2 < end; });
      owned_[contributors_[index]] = {rest.begin(), next};
      reporter_ = next == rest.begin() ? reporter_ : contributors_[index];
      rest = {next, rest.end()};
    }
  }

  // The part of the buffer that has the codes of a worker's blocks: first ours, then the mean's.
  Bytes codes_of(int owner) {
    const std::span<const Block> blocks = owned_[owner];
    return blocks.empty()
               ? Bytes()
               : Bytes(code_of(blocks.front()), code_of(blocks.back()) + blocks.back().bytes);
  }

  std::byte* code_of(const Block& block) { return outcome_.mean.data() + block.offset; }

  Bytes slice_of(const SharedState& state, size_t holder) const {
    const std::span values(const_cast<float*>(state.values.data()), state.values.size());
    return share_of(std::as_writable_bytes(values), static_cast<int>(holder),
                    static_cast<int>(holders_.size()));
  }

  void receive_state(SharedState& state) {
    for (size_t holder = 0; holder < holders_.size(); ++holder) {
      mesh_.receive(holders_[holder], slice_of(state, holder));
    }
    mesh_.wait_for_all();
  }

  void send_state(const SharedState& state) {
    const Bytes slice = slice_of(state, std::ranges::find(holders_, me_) - holders_.begin());
    for (const int peer : mesh_.peers()) {
      mesh_.send(peer, plan_.holds_state(peer) ? Bytes() : slice);
    }
    mesh_.wait_for_all();
  }

  // Codes a block, and keeps `weight` times what that loses.
  void encode(const Block& block, const float* values, float weight) {
    codec_.encode(block, values, code_of(block));
    if (!codec_.is_exact()) {
      float* residual = outcome_.residual.data() + block.first;
      codec_.decode(block, code_of(block), residual);
      std::transform(values, values + block.count(), residual, residual,
                     [weight](float exact, float coded) { return weight * (exact - coded); });
    }
  }

  void encode_for_others(std::span<const float> change) {
    std::vector<Block> blocks;
    for (const int peer : mesh_.peers()) {
      blocks.insert(blocks.end(), owned_[peer].begin(), owned_[peer].end());
    }
    for_each_block(blocks, [&](const Block& block, float* /*scratch*/) {
      encode(block, change.data() + block.first, 1);
    });
  }

  // Returns each other contributor's codes for our blocks.
  std::vector<Codes> scatter() {
    std::vector<Codes> inboxes(mesh_.size());
    for (const int seat : contributors_) {
      inboxes[seat].resize(seat == me_ ? 0 : codes_of(me_).size());
    }
    std::vector<uint64_t> marks(stages_);
    for (int stage = 0; stage < stages_; ++stage) {
      for (const int peer : mesh_.peers()) {
        mesh_.receive(peer, share_of(inboxes[peer], stage, stages_));
      }
      marks[stage] = mesh_.mark();
    }
    for (int stage = 0; stage < stages_; ++stage) {
      for (const int peer : mesh_.peers()) {
        mesh_.send(peer, share_of(codes_of(peer), stage, stages_));
      }
    }
    for (const uint64_t mark : marks) {
      mesh_.wait(mark);
      report_progress();
    }
    mesh_.wait_for_all();
    std::erase(inboxes, Codes());
    return inboxes;
  }

  // On a slow link, those with nothing to scatter would take that long silence for a failure. So
  // one owner sends them a byte after each stage of it.
  void report_progress() {
    for (const int peer : mesh_.peers()) {
      if (me_ == reporter_ && !plan_.contributes(peer)) {
        mesh_.send(peer, tick_);
      }
    }
  }

  void follow_progress() {
    for (int stage = 0; stage < stages_; ++stage) {
      mesh_.receive(reporter_, tick_);
    }
    mesh_.wait_for_all();
  }

  // What coding the mean loses is this worker's to send again, and the next mean divides it again.
  void average(std::span<const float> change, const std::vector<Codes>& inboxes) {
    const auto count = static_cast<float>(contributors_.size());
    for_each_block(owned_[me_], [&](const Block& block, float* decoded) {
      const std::span own = change.subspan(block.first, block.count());
      std::vector<float> mean(own.begin(), own.end());
      for (const Codes& codes : inboxes) {
        codec_.decode(block, &codes[block.offset - owned_[me_].front().offset], decoded);
        std::ranges::transform(mean, std::span(decoded, mean.size()), mean.begin(), std::plus());
      }
      std::ranges::transform(mean, mean.begin(), [count](float sum) { return sum / count; });
      encode(block, mean.data(), count);
    });
  }

  void gather() {
    for (const int peer : mesh_.peers()) {
      mesh_.receive(peer, codes_of(peer));
    }
    for (const int peer : mesh_.peers()) {
      mesh_.send(peer, codes_of(me_));
    }
    mesh_.wait_for_all();
  }

  const Plan& plan_;
  Mesh& mesh_;
  const Codec& codec_;
  int me_;
  std::vector<int> holders_;
  std::vector<int> contributors_;
  std::vector<std::span<const Block>> owned_;  // by seat
  int stages_ = 1;
  int reporter_ = 0;
  std::array<std::byte, 1> tick_ = {};
  Outcome outcome_;
};

}  // namespace

Outcome exchange(const Plan& plan, Mesh& mesh, const Codec& codec, const SharedState& state,
                 std::span<const float> change) {
  return Exchange(plan, mesh, codec).run(state, change);
}

}  // namespace tw::dist
