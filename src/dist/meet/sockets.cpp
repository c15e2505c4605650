#include "dist/meet/sockets.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <cstring>

#include "core/error.h"

namespace tw::dist {
namespace {

bool is_same_host(const sockaddr* a, const sockaddr* b) {
  if (a == nullptr || a->sa_family != b->sa_family) {
    return false;
  }
  if (a->sa_family == AF_INET6) {
    return std::memcmp(&reinterpret_cast<const sockaddr_in6*>(a)->sin6_addr,
                       &reinterpret_cast<const sockaddr_in6*>(b)->sin6_addr, sizeof(in6_addr)) == 0;
  }
  // The loopback interface answers for its whole network.
  const auto host = [](const sockaddr* address) {
    const uint32_t number = ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
    return number >> 24 == IN_LOOPBACKNET ? INADDR_LOOPBACK : number;
  };
  return host(a) == host(b);
}

}  // namespace

QuietPipes::QuietPipes() {
  sigemptyset(&pipe_);
  sigaddset(&pipe_, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
}

QuietPipes::~QuietPipes() {
  if (sigismember(&before_, SIGPIPE) == 1) {
    return;
  }
  sigset_t pending = {};
  if (int taken = 0; sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1) {
    sigwait(&pipe_, &taken);
  }
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

Addresses resolve(const std::string& host, int port) {
  addrinfo wanted = {};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    fail(TW_ERROR_ARGUMENT, "cannot find the host {:?}: {}", host, gai_strerror(error));
  }
  return {found, freeaddrinfo};
}

std::string interface_of(const std::string& address) {
  const Addresses wanted = resolve(address, 0);
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> all(first, freeifaddrs);
  for (const addrinfo* one = wanted.get(); one != nullptr; one = one->ai_next) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (is_same_host(entry->ifa_addr, one->ai_addr)) {
        return entry->ifa_name;
      }
    }
  }
  fail(TW_ERROR_ARGUMENT, "address is {:?}; expected one of this machine's own", address);
}

}  // namespace tw::dist
