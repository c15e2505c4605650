// What the parts that use the network share.
#pragma once

#include <netdb.h>

#include <csignal>
#include <memory>
#include <string>

namespace tw::dist {

// Gloo and hiredis write to sockets in a way that raises SIGPIPE once the peer has gone. While one
// of these lives, that does not reach this thread, nor ever the threads that it starts.
class QuietPipes {
 public:
  QuietPipes();
  QuietPipes(const QuietPipes&) = delete;
  QuietPipes& operator=(const QuietPipes&) = delete;
  ~QuietPipes();

 private:
  sigset_t pipe_ = {};
  sigset_t before_ = {};
};

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// Fails with TW_ERROR_ARGUMENT if there are none.
Addresses resolve(const std::string& host, int port);

// The name of the interface that has this address. Fails if none has.
std::string interface_of(const std::string& address);

}  // namespace tw::dist
