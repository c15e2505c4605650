// The client of a Redis server, or of our own, which speaks the same three commands.
#include <fcntl.h>

#include "core/error.h"
#include "dist/meet/hiredis.h"
#include "dist/meet/meeting.h"
#include "dist/meet/sockets.h"

namespace tw::dist {
namespace {

class RedisStore final : public Store {
 public:
  RedisStore(const Server& server, Seconds timeout) : server_(server) {
    const auto microseconds = static_cast<int64_t>(timeout.count() * 1e6);
    timeout_.tv_sec = microseconds / 1'000'000;
    timeout_.tv_usec = microseconds % 1'000'000;
  }

  void append(const std::string& key, const std::string& record) override {
    ask({"RPUSH", full_key(key), record});
  }

  Records read(const std::string& key, size_t first) override {
    return ask({"LRANGE", full_key(key), std::to_string(first), "-1"});
  }

  void erase(const std::string& key) override { ask({"DEL", full_key(key)}); }

 private:
  std::string full_key(const std::string& key) const {
    return fmt::format("tilewright:{}:{}", server_.name, key);
  }

  Records ask(const Records& words) {
    const std::lock_guard lock(mutex_);
    const QuietPipes quiet;
    if (!connection_) {
      connect();
    }
    return send(words);
  }

  void connect() {
    connection_.reset(hiredis().connect(server_.host.c_str(), server_.port, timeout_));
    if (!connection_) {
      throw std::bad_alloc();
    }
    if (connection_->err != 0 || hiredis().set_timeout(connection_.get(), timeout_) != REDIS_OK) {
      give_up(connection_->errstr);
    }
    fcntl(connection_->fd, F_SETFD, FD_CLOEXEC);
    if (!server_.password.empty()) {
      send(server_.user.empty() ? Records{"AUTH", server_.password}
                                : Records{"AUTH", server_.user, server_.password});
    }
  }

  Records send(const Records& words) {
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (const std::string& word : words) {
      starts.push_back(word.data());
      sizes.push_back(word.size());
    }
    void* answer = hiredis().command(connection_.get(), static_cast<int>(words.size()),
                                     starts.data(), sizes.data());
    const Reply reply(static_cast<redisReply*>(answer), hiredis().free_reply);
    if (!reply) {
      give_up(connection_->errstr);
    }
    if (reply->type == REDIS_REPLY_ERROR) {
      give_up(reply->str, words[0] == "AUTH" || std::string_view(reply->str).starts_with("NOAUTH"));
    }
    return strings_of(*reply);
  }

  // The next command connects again.
  [[noreturn]] void give_up(const char* cause, bool is_wrong_password = false) {
    const auto message =
        fmt::format("the store at {} port {}: {}", server_.host, server_.port, cause);
    connection_.reset();
    if (is_wrong_password) {
      throw Error(TW_ERROR_ARGUMENT, message);
    }
    throw StoreError(message);
  }

  Server server_;
  timeval timeout_ = {};
  std::mutex mutex_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> connection_{nullptr, hiredis().disconnect};
};

}  // namespace

std::unique_ptr<Store> open_redis_store(const Server& server, Seconds timeout) {
  return std::make_unique<RedisStore>(server, timeout);
}

}  // namespace tw::dist
