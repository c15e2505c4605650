// Connections between every two of a set of processes, and transfers over them.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "core/error.h"
#include "dist/meet/meeting.h"

namespace tw::dist {

using Bytes = std::span<std::byte>;

// The connection to one peer has failed. The mesh is closed by then, and uses no buffer any more.
class LinkError : public Error {
 public:
  LinkError(int peer, const std::string& message) : Error(TW_ERROR_PEER, message), peer_(peer) {}

  [[nodiscard]] int peer() const { return peer_; }

 private:
  int peer_;
};

// Transfers run in the background, and match in the order in which both ends start them. The two
// ends must agree on each size: Gloo aborts the process if they do not. A transfer of any length
// fails only when the peer goes, or when nothing moves for the time-out.
//
// Start receives before sends. A receive tells the peer that it may send, and that word would
// otherwise wait behind our own data.
//
// This class is the mesh of a process that is alone, and has nobody to send to.
class Mesh {
 public:
  virtual ~Mesh() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(peers_.size()) + 1; }

  // The other ranks, from the next one round, so that not all begin with the same.
  [[nodiscard]] const std::vector<int>& peers() const { return peers_; }

  virtual void receive(int /*peer*/, Bytes /*bytes*/) {}
  virtual void send(int /*peer*/, std::span<const std::byte> /*bytes*/) {}

  // Stands for the transfers that have been started so far.
  [[nodiscard]] uint64_t mark() const { return started_; }
  virtual void wait(uint64_t /*mark*/) {}
  void wait_for_all() { wait(mark()); }

  // Once the flag is set, waiting fails before the next piece.
  void stop_on(const std::atomic<bool>& flag) { stop_ = &flag; }

  [[nodiscard]] uint64_t bytes_sent() const { return bytes_sent_; }

 protected:
  int rank_ = 0;
  std::vector<int> peers_;
  const std::atomic<bool>* stop_ = nullptr;
  uint64_t started_ = 0;
  uint64_t bytes_sent_ = 0;
};

// Fails unless this process could open a mesh on the meeting's address.
void require_network(const Meeting& meeting);

// Each of `size` processes, at least two, calls this with a `name` that no other mesh has had.
std::unique_ptr<Mesh> open_mesh(const Meeting& meeting, Store& store, const std::string& name,
                                int rank, int size);

// The part of `whole` that falls to `index`, when `parts` share it in whole units.
inline Bytes share_of(Bytes whole, int index, int parts, size_t unit = 1) {
  const size_t units = whole.size() / unit;
  const size_t begin = units * index / parts * unit;
  return whole.subspan(begin, units * (index + 1) / parts * unit - begin);
}

}  // namespace tw::dist
