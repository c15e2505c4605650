// The collectives on host memory.
//
// Each rank reduces one share of the elements, which the others send straight to it. That moves as
// few bytes as a ring does, in two hops where a ring takes two for each rank, and it rounds once.
#include <algorithm>
#include <array>
#include <cstring>

#include "dist/group/collective.h"
#include "dist/meet/mesh.h"

namespace tw::dist {
namespace {

// A share goes in waves, so that what arrives is still in the cache when it is reduced and sent on.
// Smaller ones lose more in handing over to Gloo's thread than they gain.
constexpr size_t wave_bytes = 4 << 20;  // for all ranks together
constexpr size_t waves_in_flight = 4;

// Up to here, one hop with the whole tensor is quicker than two with a share.
constexpr size_t one_hop_bytes = 128 << 10;

class Reduction {
 public:
  // With `gathers`, every rank's result goes to its place in every rank's x.
  Reduction(Mesh& mesh, const Collective& call, Bytes x, Bytes result, bool gathers)
      : mesh_(mesh), call_(call), x_(x), result_(result), gathers_(gathers) {
    const size_t longest_share = x.size() / mesh.size() + info(call.dtype).size;
    const size_t fair_wave = std::max<size_t>(wave_bytes / mesh.size(), 16 << 10);
    wave_ = (std::min(fair_wave, longest_share) + 63) / 64 * 64;
    waves_ = (longest_share + wave_ - 1) / wave_;
    scratch_ = std::make_unique_for_overwrite<std::byte[]>(std::min(waves_, waves_in_flight) *
                                                           mesh.size() * wave_);
  }

  void run() {
    std::vector<const std::byte*> inputs(mesh_.size());
    std::array<uint64_t, waves_in_flight> marks = {};
    size_t started = 0;
    for (size_t wave = 0; wave < waves_; ++wave) {
      for (; started < std::min(waves_, wave + waves_in_flight); ++started) {
        scatter(started);
        marks[started % waves_in_flight] = mesh_.mark();
      }
      mesh_.wait(marks[wave % waves_in_flight]);
      for (int rank = 0; rank < mesh_.size(); ++rank) {
        inputs[rank] = (rank == mesh_.rank() ? piece(rank, wave) : inbox(rank, wave)).data();
      }
      reduce(call_, inputs, wave_of(result_, wave));
      if (gathers_) {
        gather(wave);
      }
    }
    mesh_.wait_for_all();
  }

 private:
  void scatter(size_t wave) {
    for (const int peer : mesh_.peers()) {
      mesh_.receive(peer, inbox(peer, wave));
    }
    for (const int peer : mesh_.peers()) {
      mesh_.send(peer, piece(peer, wave));
    }
  }

  void gather(size_t wave) {
    for (const int peer : mesh_.peers()) {
      mesh_.receive(peer, piece(peer, wave));
    }
    for (const int peer : mesh_.peers()) {
      mesh_.send(peer, wave_of(result_, wave));
    }
  }

  [[nodiscard]] Bytes wave_of(Bytes share, size_t wave) const {
    const Bytes rest = share.subspan(std::min(wave * wave_, share.size()));
    return rest.first(std::min(wave_, rest.size()));
  }

  [[nodiscard]] Bytes piece(int owner, size_t wave) const {
    return wave_of(share_of(x_, owner, mesh_.size(), info(call_.dtype).size), wave);
  }

  [[nodiscard]] Bytes inbox(int peer, size_t wave) const {
    const size_t slot = wave % waves_in_flight * mesh_.size() + peer;
    return {&scratch_[slot * wave_], wave_of(result_, wave).size()};
  }

  Mesh& mesh_;
  const Collective& call_;
  Bytes x_;
  Bytes result_;
  bool gathers_;
  size_t wave_;
  size_t waves_;
  std::unique_ptr<std::byte[]> scratch_;
};

void all_gather(Mesh& mesh, Bytes x, Bytes out) {
  for (const int peer : mesh.peers()) {
    mesh.receive(peer, share_of(out, peer, mesh.size()));
  }
  for (const int peer : mesh.peers()) {
    mesh.send(peer, x);
  }
  std::memmove(share_of(out, mesh.rank(), mesh.size()).data(), x.data(), x.size());
  mesh.wait_for_all();
}

void all_reduce(Mesh& mesh, const Collective& call, Bytes x) {
  if (x.size() * mesh.size() > one_hop_bytes) {
    const Bytes share = share_of(x, mesh.rank(), mesh.size(), info(call.dtype).size);
    Reduction(mesh, call, x, share, true).run();
    return;
  }
  std::vector<std::byte> all(x.size() * mesh.size());
  all_gather(mesh, x, all);
  std::vector<const std::byte*> inputs(mesh.size());
  for (int rank = 0; rank < mesh.size(); ++rank) {
    inputs[rank] = share_of(all, rank, mesh.size()).data();
  }
  reduce(call, inputs, x);
}

// The root sends each peer one share, which that peer passes on: so no link carries x twice.
void broadcast(Mesh& mesh, Bytes x, int root) {
  const auto share = [&](int rank) {
    return share_of(x, rank > root ? rank - 1 : rank, mesh.size() - 1);
  };
  if (mesh.rank() == root) {
    for (const int peer : mesh.peers()) {
      mesh.send(peer, share(peer));
    }
  } else {
    mesh.receive(root, share(mesh.rank()));
    const uint64_t has_share = mesh.mark();
    for (const int peer : mesh.peers()) {
      mesh.receive(peer, peer == root ? Bytes() : share(peer));
    }
    mesh.wait(has_share);
    for (const int peer : mesh.peers()) {
      mesh.send(peer, peer == root ? Bytes() : share(mesh.rank()));
    }
  }
  mesh.wait_for_all();
}

}  // namespace

void run_on_host(Mesh& mesh, const Collective& call, Bytes x, Bytes out) {
  switch (call.kind) {
    case Kind::all_reduce:
      return all_reduce(mesh, call, x);
    case Kind::broadcast:
      return broadcast(mesh, x, call.root);
    case Kind::all_gather:
      return all_gather(mesh, x, out);
    case Kind::reduce_scatter:
      return Reduction(mesh, call, x, out, false).run();
    case Kind::barrier:
      return;
  }
}

}  // namespace tw::dist
