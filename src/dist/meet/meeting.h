// A caller's tw_meeting, checked.
#pragma once

#include "dist/meet/store.h"

namespace tw::dist {

constexpr int max_processes = 4096;

// What a redis:// or tcp:// URL says.
struct Server {
  std::string host;
  int port = 0;
  std::string user;
  std::string password;
  std::string name;  // goes before each key
};

class Meeting {
 public:
  // If the store is a tcp:// one, rank 0 serves it from here on, and rank -1 does if it can.
  Meeting(const tw_meeting& meeting, int rank);

  // A new connection.
  [[nodiscard]] std::unique_ptr<Store> open_store() const { return open_(); }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] Seconds timeout() const { return timeout_; }

 private:
  void read_url(std::string_view url, int rank);

  std::string address_ = "127.0.0.1";
  Seconds timeout_;
  std::shared_ptr<void> server_;
  std::function<std::unique_ptr<Store>()> open_;
};

// Fails unless `seconds` is a fair length for a wait.
Seconds read_seconds(double seconds, const char* name);

// Fails if several processes are expected, and `meeting` has no place for them.
void require_place(const tw_meeting& meeting, int processes, const char* name);

std::unique_ptr<Store> open_redis_store(const Server& server, Seconds timeout);

// Serves a store until the last owner in this process lets go. Fails with TW_ERROR_PEER if it
// cannot listen there.
std::shared_ptr<void> serve_store(const Server& server);

}  // namespace tw::dist
