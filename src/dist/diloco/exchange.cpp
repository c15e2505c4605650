#include "dist/diloco/exchange.h"

#include <algorithm>
#include <utility>

namespace tw::dist {
namespace {

using BytesOfPeer = std::function<Bytes(int peer)>;

// `bytes` is about what the busiest worker moves.
int stages_for(const Mesh& mesh, size_t bytes) {
  return 1 + static_cast<int>(bytes / std::max(2 << 20, mesh.size() << 15));
}

// Moves the bytes in stages, two at a time, which keeps all workers in step. Else one with a fast
// link would end long before the rest, and take its wait for them for a failure.
void trade(Mesh& mesh, int stages, const BytesOfPeer& from, const BytesOfPeer& to) {
  uint64_t stage_before = mesh.mark();
  for (int stage = 0; stage < stages; ++stage) {
    for (const int peer : mesh.peers()) {
      mesh.receive(peer, share_of(from(peer), stage, stages));
    }
    for (const int peer : mesh.peers()) {
      mesh.send(peer, share_of(to(peer), stage, stages));
    }
    mesh.wait(std::exchange(stage_before, mesh.mark()));
  }
  mesh.wait_for_all();
}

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
    deal_blocks();
  }

  Outcome run(const SharedState& state, std::span<const float> change) {
    if (!plan_.holds_state(me_)) {
      outcome_.state = {plan_.source.rounds, plan_.source.steps, Floats(state.values.size())};
    }
    if (outcome_.contributed) {
      outcome_.residual.resize(codec_.is_exact() ? 0 : change.size());
      encode_for_others(change);
    }
    if (!contributors_.empty()) {
      average(change, scatter());
      gather();
    }
    pass_state(outcome_.state ? *outcome_.state : state);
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
      pacer_ = next == rest.begin() ? pacer_ : contributors_[index];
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

  // Returns each other contributor's codes for our blocks. Those who have none to send or get are
  // kept in step by a byte a stage from one of the owners.
  std::vector<Codes> scatter() {
    const int stages = stages_for(mesh_, codec_.bytes());
    Codes ticks(stages);
    const auto ticks_between = [&](int from, int to) {
      return from == pacer_ && !plan_.contributes(to) ? Bytes(ticks) : Bytes();
    };
    std::vector<Codes> inboxes(mesh_.size());
    for (const int seat : contributors_) {
      inboxes[seat].resize(seat == me_ ? 0 : codes_of(me_).size());
    }
    const auto from = [&](int peer) {
      return outcome_.contributed ? Bytes(inboxes[peer]) : ticks_between(peer, me_);
    };
    const auto to = [&](int peer) {
      return outcome_.contributed && plan_.contributes(peer) ? codes_of(peer)
                                                             : ticks_between(me_, peer);
    };
    trade(mesh_, stages, from, to);
    std::erase(inboxes, Codes());
    return inboxes;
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
    const auto from = [&](int peer) { return codes_of(peer); };
    const auto to = [&](int /*peer*/) { return codes_of(me_); };
    trade(mesh_, stages_for(mesh_, outflow(codec_.bytes(), mesh_.size(), contributors_)), from, to);
  }

  // A holder's `state` is only read.
  void pass_state(const SharedState& state) {
    const std::span values(const_cast<float*>(state.values.data()), state.values.size());
    const auto slice_between = [&](int from, int to) {
      const auto holder = std::ranges::lower_bound(holders_, from) - holders_.begin();
      return plan_.holds_state(from) && !plan_.holds_state(to)
                 ? share_of(std::as_writable_bytes(values), static_cast<int>(holder),
                            static_cast<int>(holders_.size()))
                 : Bytes();
    };
    if (const size_t joiners = mesh_.size() - holders_.size(); joiners > 0) {
      const auto from = [&](int peer) { return slice_between(peer, me_); };
      const auto to = [&](int peer) { return slice_between(me_, peer); };
      trade(mesh_, stages_for(mesh_, outflow(values.size_bytes(), joiners, holders_)), from, to);
    }
  }

  // The most that a worker moves when `senders` share the sending of `bytes` to each receiver.
  static size_t outflow(size_t bytes, size_t receivers, const std::vector<int>& senders) {
    return std::max(bytes, bytes / senders.size() * receivers);
  }

  const Plan& plan_;
  Mesh& mesh_;
  const Codec& codec_;
  int me_;
  std::vector<int> holders_;
  std::vector<int> contributors_;
  std::vector<std::span<const Block>> owned_;  // by seat
  int pacer_ = 0;                              // owns a block
  Outcome outcome_;
};

}  // namespace

Outcome exchange(const Plan& plan, Mesh& mesh, const Codec& codec, const SharedState& state,
                 std::span<const float> change) {
  return Exchange(plan, mesh, codec).run(state, change);
}

}  // namespace tw::dist
