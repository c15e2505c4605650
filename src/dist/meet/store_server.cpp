// The tcp:// store: one thread that answers the three Redis commands that our client sends.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <list>
#include <system_error>
#include <thread>

#include "core/error.h"
#include "core/text.h"
#include "dist/meet/hiredis.h"
#include "dist/meet/meeting.h"
#include "dist/meet/sockets.h"

namespace tw::dist {
namespace {

constexpr size_t longest_command = 1 << 20;
constexpr int tick_milliseconds = 20;
// For clients that have yet to read how the last round ended.
constexpr Seconds linger(5);

// Never blocks.
class Socket {
 public:
  explicit Socket(int number) : number_(number) {
    fcntl(number, F_SETFD, FD_CLOEXEC);
    fcntl(number, F_SETFL, O_NONBLOCK);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(number_); }

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

std::string answer(Store& store, const Records& words) {
  if (words.size() == 3 && words[0] == "RPUSH") {
    store.append(words[1], words[2]);
  } else if (words.size() == 2 && words[0] == "DEL") {
    store.erase(words[1]);
  } else if (words.size() == 4 && words[0] == "LRANGE") {
    const Records records = store.read(words[1], parse_integer(words[2]).value_or(0));
    std::string text = fmt::format("*{}\r\n", records.size());
    for (const std::string& record : records) {
      text += fmt::format("${}\r\n{}\r\n", record.size(), record);
    }
    return text;
  } else {
    return "-ERR unknown command\r\n";
  }
  return ":1\r\n";
}

class Client {
 public:
  explicit Client(int socket) : socket_(socket) {}

  [[nodiscard]] pollfd wish() const {
    return {socket_.number(), static_cast<int16_t>(output_.empty() ? POLLIN : POLLOUT), 0};
  }

  // Returns whether the client stays.
  bool serve(Store& store) { return (!output_.empty() || receive(store)) && send(); }

 private:
  bool receive(Store& store) {
    std::array<char, 4096> bytes = {};
    const auto count = recv(socket_.number(), bytes.data(), bytes.size(), 0);
    if (count <= 0) {
      return count < 0 && errno == EAGAIN;
    }
    unanswered_ += count;
    hiredis().feed(reader_.get(), bytes.data(), count);
    for (void* parsed = nullptr; hiredis().next(reader_.get(), &parsed) == REDIS_OK;) {
      if (parsed == nullptr) {
        return unanswered_ <= longest_command;
      }
      const Reply command(static_cast<redisReply*>(parsed), hiredis().free_reply);
      output_ += answer(store, strings_of(*command));
      unanswered_ = 0;
    }
    return false;
  }

  bool send() {
    const auto count = write(socket_.number(), output_.data(), output_.size());
    output_.erase(0, count < 0 ? 0 : count);
    return count >= 0 || errno == EAGAIN;
  }

  Socket socket_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{hiredis().create_reader(),
                                                               hiredis().free_reader};
  size_t unanswered_ = 0;
  std::string output_;
};

class StoreServer {
 public:
  StoreServer(const Server& server, const addrinfo& address)
      : listener_(socket(address.ai_family, SOCK_STREAM, 0)) {
    const int on = 1;
    setsockopt(listener_.number(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (bind(listener_.number(), address.ai_addr, address.ai_addrlen) != 0 ||
        listen(listener_.number(), SOMAXCONN) != 0) {
      fail(TW_ERROR_PEER, "cannot serve the store at {} port {}: {}", server.host, server.port,
           std::generic_category().message(errno));
    }
    const QuietPipes quiet;
    thread_ = std::thread([this] { run(); });
  }
  StoreServer(const StoreServer&) = delete;
  StoreServer& operator=(const StoreServer&) = delete;

  ~StoreServer() {
    is_wanted_ = false;
    thread_.join();
  }

 private:
  void run() {
    while (is_wanted_) {
      tick();
    }
    for (const auto start = Clock::now(); !clients_.empty() && Clock::now() - start < linger;) {
      tick();
    }
  }

  void tick() {
    std::vector<pollfd> events = {{listener_.number(), POLLIN, 0}};
    for (const Client& client : clients_) {
      events.push_back(client.wish());
    }
    ::poll(events.data(), events.size(), tick_milliseconds);
    auto client = clients_.begin();
    for (size_t index = 1; index < events.size(); ++index) {
      const bool stays = events[index].revents == 0 || client->serve(store_);
      client = stays ? std::next(client) : clients_.erase(client);
    }
    if (events[0].revents != 0) {
      if (const int socket = accept(listener_.number(), nullptr, nullptr); socket >= 0) {
        clients_.emplace_back(socket);
      }
    }
  }

  Socket listener_;
  MemoryStore store_;
  std::list<Client> clients_;
  std::atomic<bool> is_wanted_ = true;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<void> serve_store(const Server& server) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, std::weak_ptr<void>> servers;
  hiredis();  // The server's thread could not report that it is missing.
  const std::lock_guard lock(mutex);
  std::weak_ptr<void>& known = servers[{server.host, server.port}];
  std::shared_ptr<void> running = known.lock();
  if (!running) {
    // hiredis tries a name's IPv4 addresses, if it has any.
    const Addresses addresses = resolve(server.host, server.port);
    const addrinfo* address = addresses.get();
    while (address->ai_family != AF_INET && address->ai_next != nullptr) {
      address = address->ai_next;
    }
    running = std::make_shared<StoreServer>(server, *address);
    known = running;
  }
  return running;
}

}  // namespace tw::dist
