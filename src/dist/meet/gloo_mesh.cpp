// The mesh, on Gloo's TCP transport.
//
// All that we use of Gloo is virtual but for the function that makes a device, so the library loads
// on first use like a GPU's driver, and nothing that we install needs it to start.
#include <gloo/transport/device.h>
#include <gloo/transport/tcp/attr.h>

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <sstream>

#include "dist/meet/mesh.h"
#include "dist/meet/sockets.h"
#include "gpu/shared_library.h"

namespace tw::dist {
namespace {

namespace transport = gloo::transport;
using std::chrono::milliseconds;

using CreateDevice = std::shared_ptr<transport::Device> (*)(const transport::tcp::attr&);

CreateDevice create_device() {
  static const gpu::SharedLibrary library({"libgloo.so.0"}, TW_ERROR_NO_DEVICE,
                                          "work across processes needs Gloo");
  return library["_ZN4gloo9transport3tcp12CreateDeviceERKNS1_4attrE"];
}

// Gloo's messages start with the place in its source.
std::string cause_of(const std::exception& error) {
  const std::string text = error.what();
  const size_t end = text.starts_with('[') ? text.find("] ") : std::string::npos;
  return end == std::string::npos ? text : text.substr(end + 2);
}

class GlooMesh final : public Mesh {
 public:
  GlooMesh(const Meeting& meeting, int rank, int size)
      : address_(meeting.address()),
        timeout_(std::chrono::ceil<milliseconds>(meeting.timeout())),
        // The time-out is for one piece, which shares the link with a piece for every other peer.
        piece_bytes_(std::max((4 << 20) / size, 16 << 10)) {
    rank_ = rank;
    for (int step = 1; step < size; ++step) {
      peers_.push_back((rank + step) % size);
    }
    transport::tcp::attr attributes;
    attributes.hostname = address_;
    const CreateDevice create = create_device();
    const QuietPipes quiet;
    try {
      context_ = create(attributes)->createContext(rank, size);
      context_->setTimeout(timeout_ / 5);  // Gloo waits five times as long for a connection.
      for (const int peer : peers_) {
        context_->createPair(peer);
      }
    } catch (const std::exception& error) {
      fail(TW_ERROR_DEVICE, "cannot listen on {}: {}", address_, cause_of(error));
    }
  }

  void connect(Store& store, const std::string& name) {
    const auto addresses = trade_addresses(store, name);
    // In one order for all, so that no ring of processes waits for each other.
    for (const auto& entry : addresses) {
      over_link(entry.first, [&] { context_->getPair(entry.first)->connect(entry.second); });
    }
    greet(name);
  }

  void receive(int peer, Bytes bytes) override { start(peer, bytes, false); }

  void send(int peer, std::span<const std::byte> bytes) override {
    start(peer, {const_cast<std::byte*>(bytes.data()), bytes.size()}, true);
    bytes_sent_ += bytes.size();
  }

  void wait(uint64_t mark) override {
    while (started_ - transfers_.size() < mark) {
      const Transfer& next = transfers_.front();
      if (stop_ != nullptr && *stop_) {
        give_up(next.peer, "this process is leaving");
      }
      over_link(next.peer, [&] {
        next.is_send ? next.buffer->waitSend(timeout_) : next.buffer->waitRecv(timeout_);
      });
      transfers_.pop_front();
    }
  }

 private:
  struct Transfer {
    std::unique_ptr<transport::UnboundBuffer> buffer;
    int peer;
    bool is_send;
  };

  // Gloo listens for each peer on a port of its own.
  std::map<int, std::vector<char>> trade_addresses(Store& store, const std::string& name) {
    const auto key_of = [&](int rank) { return fmt::format("{}.to.{}", name, rank); };
    for (const int peer : peers_) {
      const std::vector<char> bytes = context_->getPair(peer)->address().bytes();
      const std::vector<int> numbers(bytes.begin(), bytes.end());
      append_surely(store, key_of(peer), fmt::format("{} {}", rank_, fmt::join(numbers, " ")),
                    timeout_);
    }
    std::map<int, std::vector<char>> addresses;
    size_t seen = 0;
    const auto cause = poll(timeout_, [&] {
      for (const std::string& record : store.read(key_of(rank_), seen)) {
        ++seen;
        std::istringstream words(record);
        if (int peer = 0; words >> peer && peer >= 0 && peer < size() && peer != rank_) {
          addresses[peer] = {std::istream_iterator<int>(words), std::istream_iterator<int>()};
        }
      }
      if (addresses.size() == peers_.size()) {
        store.erase(key_of(rank_));
      }
      return addresses.size() == peers_.size();
    });
    for (const int peer : peers_) {
      if (cause && !addresses.contains(peer)) {
        give_up(peer, "it gave no address" + *cause);
      }
    }
    return addresses;
  }

  // The port of a peer that has died may have gone to another mesh, whose sizes would not be ours.
  void greet(const std::string& name) {
    using Greeting = std::array<char, 64>;
    const auto greeting_of = [&](int from, int to) {
      Greeting text = {};
      fmt::format_to_n(text.data(), text.size(), "{} {} {}", from, to, name);
      return text;
    };
    std::vector<Greeting> sent(size());
    std::vector<Greeting> got(size());
    for (const int peer : peers_) {
      sent[peer] = greeting_of(rank_, peer);
      start(peer, std::as_writable_bytes(std::span(got[peer])), false);
      start(peer, std::as_writable_bytes(std::span(sent[peer])), true);
    }
    wait_for_all();
    for (const int peer : peers_) {
      if (got[peer] != greeting_of(peer, rank_)) {
        give_up(peer, "another process answered at its address");
      }
    }
  }

  void start(int peer, Bytes bytes, bool is_send) {
    const QuietPipes quiet;
    for (size_t first = 0; first < bytes.size(); first += piece_bytes_) {
      const Bytes piece = bytes.subspan(first, std::min(piece_bytes_, bytes.size() - first));
      over_link(peer, [&] {
        auto buffer = context_->createUnboundBuffer(piece.data(), piece.size());
        is_send ? buffer->send(peer, 0) : buffer->recv(peer, 0);
        transfers_.push_back({std::move(buffer), peer, is_send});
      });
      ++started_;
    }
  }

  template <class Action>
  void over_link(int peer, const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      give_up(peer, cause_of(error));
    }
  }

  // Closing every connection tells the other peers at once.
  [[noreturn]] void give_up(int peer, const std::string& cause) {
    transfers_.clear();
    context_.reset();
    throw LinkError(peer, fmt::format("rank {}, at {}, has no link to rank {}: {}", rank_, address_,
                                      peer, cause));
  }

  std::string address_;
  milliseconds timeout_;
  size_t piece_bytes_;
  std::shared_ptr<transport::Context> context_;
  std::deque<Transfer> transfers_;
};

}  // namespace

void require_network(const Meeting& meeting) {
  create_device();
  interface_of(meeting.address());
}

std::unique_ptr<Mesh> open_mesh(const Meeting& meeting, Store& store, const std::string& name,
                                int rank, int size) {
  auto mesh = std::make_unique<GlooMesh>(meeting, rank, size);
  mesh->connect(store, name);
  return mesh;
}

}  // namespace tw::dist
